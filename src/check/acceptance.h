/* The one test of a plan: whether the upper confidence bound of each part's error is within its
 * budget. Tuning and probation both make it. */
#ifndef DEPUTY_CHECK_ACCEPTANCE_H
#define DEPUTY_CHECK_ACCEPTANCE_H

#include "check/tolerance.h"

#define LEAST_EVIDENCE 8  /* Inputs. Nothing is accepted on fewer. */
#define AMPLE_EVIDENCE 32 /* With so many the estimate itself decides, so that a test ends. */

/* One part over several inputs. A zeroed one is empty. */
typedef struct error_tally {
    difference sum;
    uint32_t count;
    double worst; /* One input's error. */
    struct moments {
        double errors, products, scales; /* Of each input's ratio, squared and crossed. */
    } moments[MEASURE_COUNT];
} error_tally;

typedef enum acceptance { ACCEPTED, UNKNOWN, REFUSED } acceptance;

typedef struct error_bounds {
    double lower, estimate, upper;
} error_bounds;

void acceptance_add(error_tally *t, const tolerance *of, const difference *d);
error_bounds acceptance_bounds(const error_tally *t, const tolerance *of);
/* The tally of the host's other kernels, as the evidence that a tolerance is made from. */
noise_floor acceptance_floor(const error_tally *t, const tolerance *of);

acceptance acceptance_test(const error_tally *t, const tolerance *of, double budget);

#endif
