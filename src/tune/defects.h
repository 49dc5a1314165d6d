/* Rejects the groups whose own error is beyond what their arithmetic allows. */
#ifndef DEPUTY_TUNE_DEFECTS_H
#define DEPUTY_TUNE_DEFECTS_H

#include "tune/accuracy.h"

/* Measures the plan's groups, apart from those in `measured`, which has a bit for each target for
 * each group, and is kept up to date. Where a target has a defect, all its other groups are
 * measured as well. `*out_any` says whether a group of the plan was rejected. */
MUST_CHECK deputy_status defects_reject(const reference *ref, findings *f, const plan *p,
                                        const assessment *judged, uint32_t *measured,
                                        bool *out_any);

#endif
