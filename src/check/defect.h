/* Tells a defect from a loss. Both are a group's own error: what it makes of the standby's inputs.
 * A loss is rounding that its arithmetic explains, and a defect is anything beyond that. */
#ifndef DEPUTY_CHECK_DEFECT_H
#define DEPUTY_CHECK_DEFECT_H

#include "graph/groups.h"

/* Rounding explains an error that is within either bound. */
typedef struct allowance {
    double relative; /* On the relative L2 error. */
    double absolute; /* On each element. */
    double step;     /* Between the output's values if it is quantised, or else 0. */
} allowance;

/* For one output of group `g`, on a target of that precision. `input_peak` is the largest magnitude
 * among the group's inputs. */
allowance defect_allowance(const grouping *gs, uint32_t g, const deputy_tensor *output,
                           deputy_precision precision, double input_peak);
/* Whether the group is one that engines fuse into its producer, and passes that producer's rounding
 * on without enlarging it. Only then is there an allowance for the two together. */
bool defect_is_epilogue(const grouping *gs, uint32_t g);
/* Widens an epilogue's allowance by that of a producer that is run with it. */
void defect_allow_for(allowance *allowed, const allowance *producer, double input_peak);
/* Widens it for 8-bit weights that are not quite those of the standby. */
void defect_allow_for_weights(allowance *allowed);
/* The error as a multiple of the allowance, so that over 1 is a defect. `max_abs` is infinite for
 * a NaN or an infinity that the standby does not have, which is always one. */
double defect_excess(const allowance *allowed, double relative, double max_abs);

#endif
