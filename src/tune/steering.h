/* What the session has learnt while serving, which a plan must answer to for now. */
#ifndef DEPUTY_TUNE_STEERING_H
#define DEPUTY_TUNE_STEERING_H

#include "options/options.h"

typedef uint16_t backend_bits;
_Static_assert(MAX_BACKENDS <= 8 * sizeof(backend_bits), "each backend has a bit");

/* For one backend. Zeroed, it changes nothing. */
typedef struct restraint {
    bool dropped;
    double slowdown; /* How many times slower the backend is than was measured, or 0. */
    double relief;   /* The share of the region's work that the governor keeps off it. */
} restraint;

typedef struct steering {
    policy policy;
    restraint backends[MAX_BACKENDS];
    /* For each group, a bit for each backend that a slice of it kept failing on. Or NULL. */
    backend_bits *avoided;
} steering;

#endif
