/* Trials on the session's backends, kept out of the application's way. */
#ifndef DEPUTY_TUNE_REAL_TRIALS_H
#define DEPUTY_TUNE_REAL_TRIALS_H

#include "os/sensors.h"
#include "os/shared_memory.h"
#include "tune/trials.h"

typedef struct real_trials {
    trials base;
    environment env;
    backend_set *backends;
    power_meter meter; /* Its path is "" if the machine has none. */
    shared_memory *lone_ports;
} real_trials;

/* Borrows the problem and the backends. */
void real_trials_init(real_trials *r, const environment *env, const tuning_problem *problem,
                      backend_set *backends);
void real_trials_finish(real_trials *r);

#endif
