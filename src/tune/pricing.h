/* What each group costs on each target. */
#ifndef DEPUTY_TUNE_PRICING_H
#define DEPUTY_TUNE_PRICING_H

#include "tune/choices.h"
#include "tune/trials.h"

/* Sets the findings' standby_ns, unless it is known. */
MUST_CHECK deputy_status pricing_time_standby(trials *t, const choices *ch);
/* Prices all that the findings leave on the target. After a fault the target is still unpriced, and
 * `*out_faulty` is the plan that showed the fault, for the caller to free. Otherwise it is NULL. */
MUST_CHECK deputy_status pricing_try(trials *t, const choices *ch, int target_number,
                                     plan **out_faulty, trial_fault *out_fault);

#endif
