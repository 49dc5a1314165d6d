/* Changing the options of a running session. */
#ifndef DEPUTY_OPTIONS_CHANGES_H
#define DEPUTY_OPTIONS_CHANGES_H

#include "options/options.h"

/* Fails unless all that differs can change while a model is loaded. It sets `*out_differs` if
 * anything does. */
MUST_CHECK deputy_status options_check_change(const options *before, const options *after,
                                              bool *out_differs);
/* Whether the policy, a pin or a limit differs. */
bool options_differ_in_aims(const options *a, const options *b);

/* Sets each option of a list such as a rollout's candidate: "KEY=VALUE; KEY=VALUE". */
MUST_CHECK deputy_status given_set_list(deputy_options *given, const char *list);

#endif
