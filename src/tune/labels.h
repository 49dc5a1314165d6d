/* `max_accuracy_drop`: how far a plan's top-1 accuracy or mIoU falls on the labelled samples. */
#ifndef DEPUTY_TUNE_LABELS_H
#define DEPUTY_TUNE_LABELS_H

#include "tune/accuracy.h"

/* For a plan that is within its budgets. If it misses the limit, the budgets are tightened until it
 * misses those too, and `*judged` becomes that failure, which blame can follow like any other.
 * Otherwise the summary gets its figures, if the limit applies to the region. */
MUST_CHECK deputy_status labels_judge(accuracy *acc, plan *p, plan_summary *summary,
                                      assessment *judged);

/* Covers the labels and the samples, if the limit is set. */
hash labels_stamp(hash h, const options *o);

#endif
