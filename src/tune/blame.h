/* Finds the groups that make a plan fail, and rejects them in the findings. docs/accuracy.md gives
 * the whole of the method. */
#ifndef DEPUTY_TUNE_BLAME_H
#define DEPUTY_TUNE_BLAME_H

#include "tune/accuracy.h"
#include "tune/choices.h"

typedef struct blame blame;

/* It borrows `acc` and `ch`. `has_served` says that the targets worked before, so that one which
 * now fails on everything is taken to be out of order. */
MUST_CHECK deputy_status blame_create(accuracy *acc, choices *ch, bool has_served, blame **out);
void blame_destroy(blame *bl); /* NULL is allowed. */

/* Moves the groups that are to blame for `failed` off their targets: always at least one. */
MUST_CHECK deputy_status blame_plan(blame *bl, const plan *p, const assessment *failed);
/* For a fault that has been seen once. It is blamed if it repeats, and a backend whose faults keep
 * coming and going is left out. */
MUST_CHECK deputy_status blame_if_repeated(blame *bl, plan *p, const trial_fault *seen);
/* For a plan that has passed. If its outputs could be hiding a defect, this looks for one, and
 * `*out_found` says whether a group was rejected. */
MUST_CHECK deputy_status blame_hidden_defects(blame *bl, const plan *p, const assessment *passed,
                                              bool *out_found);

#endif
