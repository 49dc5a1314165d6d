/* How much work a hot device keeps, and when the battery counts as low. docs/field.md gives the
 * rules. Zeroed, the device is cool and the battery is not low. */
#ifndef DEPUTY_POLICY_GOVERNOR_H
#define DEPUTY_POLICY_GOVERNOR_H

#include "base/clock.h"

/* Each state takes another third of the work off the device. */
typedef enum heat_state { HEAT_COOL, HEAT_WARM, HEAT_HOT, HEAT_IDLED, HEAT_STATE_COUNT } heat_state;

typedef struct heat {
    heat_state state;
    int64_t entered;    /* When the state last changed. */
    int64_t cool_since; /* When the device was last near its limit, or over it. */
} heat;

/* Takes a reading, which is NaN if there is none. A limit of NaN turns the governor off. */
void governor_observe_heat(heat *h, double celsius, double limit, int64_t now);
/* The share of the work, from 0 to 1, that is kept off the device. */
double governor_relief(heat_state state);

/* Whether the whole device counts as near throttling. `headroom` is NaN if there is no reading, and
 * a limit of 0 turns this off. */
bool governor_observe_headroom(bool was_near, double headroom, double limit);

typedef enum battery_state { BATTERY_ENOUGH, BATTERY_LOW } battery_state;

/* `percent` is NaN if there is no battery. */
battery_state governor_observe_battery(battery_state before, double percent, bool is_charging,
                                       double low_percent);

#endif
