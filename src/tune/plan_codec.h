/* Between a tuned plan, which has groups, and a stored one, which has only the user's nodes. */
#ifndef DEPUTY_TUNE_PLAN_CODEC_H
#define DEPUTY_TUNE_PLAN_CODEC_H

#include "tune/choices.h"
#include "tune/tuned_plan.h"

/* The entry's text, which the caller frees; or NULL when out of memory. */
char *plan_codec_encode(const tuned_plan *tuned, bool for_bundle);
/* Sets the plan, the budgets, the summary and the flags of `out`, which must have no plan yet. */
MUST_CHECK deputy_status plan_codec_decode(choices *ch, const char *text, size_t bytes,
                                           tuned_plan *out);
/* Likewise, from those of the bundle's plans that were made for parts of this region, as they are
 * when regions that were apart have since been joined. DEPUTY_NOT_FOUND if they leave an output
 * without a budget. */
MUST_CHECK deputy_status plan_codec_join(choices *ch, const bundle *b, tuned_plan *out);

#endif
