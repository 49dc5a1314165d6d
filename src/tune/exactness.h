/* Keeps discrete ops on cpu until the target has got them exactly right on hostile values, and
 * keeps indices where they can be checked. Samples show neither kind of fault. */
#ifndef DEPUTY_TUNE_EXACTNESS_H
#define DEPUTY_TUNE_EXACTNESS_H

#include "store/store.h"
#include "tune/trials.h"

/* Rejects groups on the target. A verdict is kept in `cache`, which may be NULL, for every model
 * that meets the same driver. */
MUST_CHECK deputy_status exactness_require(trials *t, store *cache, findings *f, int target_number);

#endif
