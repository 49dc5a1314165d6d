/* Counts the choices, or the plain integers, that differ between two answers. */
#ifndef DEPUTY_CHECK_CHANGES_H
#define DEPUTY_CHECK_CHANGES_H

#include "check/sweep.h"

/* A real number has changed if it is off by more than the share `closeness`. An integer has changed
 * if it differs at all. */
ratio changes_in_place(const operands *both, const strided *place, double closeness);

/* For rows along `axis`, which is the only one in which the shapes may differ. A row that either
 * side lacks is one change, and a row that has only moved is a fraction of one. */
ratio changes_in_list(const operands *both, const strided *got, const strided *wanted, int32_t axis,
                      double closeness);

#endif
