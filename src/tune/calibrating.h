/* Finds the ranges that the targets with a quantizer need. Of the real samples, two in three give
 * the ranges, and the third is left for judging. */
#ifndef DEPUTY_TUNE_CALIBRATING_H
#define DEPUTY_TUNE_CALIBRATING_H

#include "tune/trials.h"

/* Calibrates unless that has been done. With `takes_more`, a calibration also takes in the calls
 * that have come since. With too few samples, those targets lose every group on marginal evidence,
 * so that the region is tuned again once calls have brought enough. */
MUST_CHECK deputy_status calibrating_run(trials *t, findings *f, bool takes_more);

/* Whether the `samples` folder has ranges to give: there are none, or they came from it before it,
 * or the way that its pictures are read, was changed. */
bool calibrating_is_stale(const tuning_problem *problem);
bool calibrating_is_awaited(const tuning_problem *problem);

#endif
