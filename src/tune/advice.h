/* What would be gained if a target took one more kind of op, found by planning as if it did; and
 * what each equivalent in the plan has gained, found by planning without it; and roughly
 * what quantising would gain, if that is off. */
#ifndef DEPUTY_TUNE_ADVICE_H
#define DEPUTY_TUNE_ADVICE_H

#include "tune/choices.h"

/* Sets the summary's advice, with the largest gain first. */
MUST_CHECK deputy_status advice_give(const choices *ch, const plan *p, plan_summary *s);

#endif
