/* A plan's envelope: one for each tensor that enters or leaves a slice that is not on cpu. The
 * caller keeps calls from overlapping. */
#ifndef DEPUTY_RUN_ENVELOPES_H
#define DEPUTY_RUN_ENVELOPES_H

#include "check/envelope.h"
#include "run/runner.h"

/* One for each of the runner's crossings, all empty. NULL when out of memory. */
envelope *envelopes_create(const runner *r, pool *memory);

/* Each takes one run's levels, for each crossing, and does what its namesake in envelope.h does. */
bool envelopes_hold(const envelope *all, const runner *r, const tensor_level *levels);
bool envelopes_widen(envelope *all, const runner *r, const tensor_level *levels);
void envelopes_bar(envelope *all, const runner *r, const tensor_level *levels);

#endif
