/* When a plan can afford a spot check. Checks are paid for out of the time that its own calls take,
 * so all of a session's plans together stay within the same share. Pure. */
#ifndef DEPUTY_CHECK_PACE_H
#define DEPUTY_CHECK_PACE_H

#include <stdbool.h>
#include <stdint.h>

/* Set `share`, and zero the rest: the first check is then due at once. */
typedef struct pace {
    double share;
    double debt_ns; /* What earlier checks cost, less what calls have earned since. */
    int64_t latest; /* The time by which a check is due, however few the calls. */
} pace;

/* Takes a call that was not compared, and the part of its time that went on scanning tensors. */
void pace_earn(pace *p, int64_t call_ns, int64_t scan_ns);
/* Takes any comparison with the standby, and the processor time that it took. */
void pace_spend(pace *p, int64_t cost_ns, int64_t now);
bool pace_is_due(const pace *p, int64_t now);

#endif
