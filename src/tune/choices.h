/* Which targets each group may use: what the findings leave, narrowed by the steering, then by a
 * pin, and then by the policy. */
#ifndef DEPUTY_TUNE_CHOICES_H
#define DEPUTY_TUNE_CHOICES_H

#include "tune/problem.h"
#include "tune/steering.h"

/* Why a group has the choice of targets that it has. */
typedef enum compulsion { FREE, BY_PIN, BY_POLICY } compulsion;

typedef struct choices {
    const tuning_problem *problem;
    findings *findings;
    const steering *steering;
    uint32_t banned;   /* A bit for each backend that has faulted at every recent start. */
    uint32_t to_retry; /* A bit for each backend that is left out of this tuning only. */
    const char *causes[MAX_BACKENDS]; /* Why each of those is left out, or NULL. */
    bool is_steered;       /* The choices answer to passing conditions, so no plan may be stored. */
    bool gains_too_little; /* The standby was chosen, although some plan was a little better. */
    /* choices_update sets these two, for each group. */
    uint32_t *allowed; /* A bit for each target. */
    compulsion *compulsions;
    double *work_before; /* For each group, and for the end: the sum of the nominal times. */
    pool pool;
} choices;

/* Borrows its arguments. */
MUST_CHECK deputy_status choices_init(choices *ch, const tuning_problem *problem, findings *f,
                                      const steering *steer);
void choices_destroy(choices *ch);
void choices_update(choices *ch);

/* A long shot is a CPU engine that nobody named, and that gets the model only in translation. It
 * wins on few models, so it has one timing with all that it takes, and no more unless that wins. */
bool choices_is_long_shot(const choices *ch, int target_number);
/* Why a long shot takes no further part; NULL if it does, and for any other target. */
const char *choices_passes_over(const choices *ch, int target_number);

/* For the rest of this tuning. It copies the cause. */
void choices_leave_out(choices *ch, int backend_number, const char *cause);
bool choices_is_left_out(const choices *ch, int target_number);
/* Why the steering keeps the group off the target, as a reason code; NULL if it does not. */
const char *choices_restraint(const choices *ch, uint32_t g, int target_number,
                              const char **out_text);
double choices_slowdown(const choices *ch, int target_number);

const pattern *choices_pin(const choices *ch, uint32_t g); /* Or NULL. */
bool choices_pin_names(const choices *ch, const pattern *pin, int target_number);

#endif
