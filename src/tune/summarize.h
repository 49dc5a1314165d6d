/* Describes a plan by the user's nodes. */
#ifndef DEPUTY_TUNE_SUMMARIZE_H
#define DEPUTY_TUNE_SUMMARIZE_H

#include "tune/choices.h"

/* Fills in all of the summary but the candidates and the accuracy, which the search has left. */
MUST_CHECK deputy_status summarize_plan(const choices *ch, const plan *p, plan_summary *s);

#endif
