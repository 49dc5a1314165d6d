/* A session's options: those that were given, the snapshot that is in force, and the rollout that
 * chooses between a baseline and a candidate. Safe from any thread. Whoever changes the options
 * reads files, and holds no lock meanwhile that a call needs. */
#ifndef DEPUTY_SESSION_SETTINGS_H
#define DEPUTY_SESSION_SETTINGS_H

#include "journal/journal.h"
#include "options/options.h"
#include "policy/rollout.h"

typedef struct settings settings;

MUST_CHECK deputy_status settings_create(const deputy_options *given, settings **out);
void settings_destroy(settings *s); /* NULL is allowed. */

/* As session_add_option. */
MUST_CHECK deputy_status settings_add(settings *s, journal *j, const char *key, const char *value);
/* Resolves the options again, now that the model can choose sections of the config file. */
MUST_CHECK deputy_status settings_identify(settings *s, journal *j, const char *fingerprint);
const char *settings_fingerprint(const settings *s); /* It is "" until then. */

/* The options that the model began with. They last as long as the settings, and are right for
 * every option that cannot change. */
const options *settings_initial(const settings *s);
/* The options in force, which the caller releases. `out_arm` may be NULL. */
const options *settings_hold(settings *s, rollout_state *out_arm);
/* Whether the policy, a pin or a limit differs from what the model began with. */
bool settings_have_new_aims(const settings *s, const options *o);

/* A copy of what has been given so far, with the candidate's options over it unless `candidate` is
 * NULL. The caller destroys `*out`, even after a failure. */
MUST_CHECK deputy_status settings_given(settings *s, const char *candidate, deputy_options **out);

/* Both leave the old options in force if the new ones are wrong, or cannot change while a model is
 * loaded. The first puts `changes` over `base`, or over what has been given if `base` is NULL. */
MUST_CHECK deputy_status settings_change(settings *s, journal *j, const deputy_options *base,
                                         const deputy_options *changes);
MUST_CHECK deputy_status settings_reread_config(settings *s, journal *j);

/* These three are those of policy/rollout.h, and the last puts the baseline in force as well. */
bool settings_count_call(settings *s, bool is_candidate, const call_tally *call);
bool settings_take_window(settings *s, call_tally *out);
void settings_withdraw(settings *s, journal *j, hash candidate, const char *reason);
rollout settings_rollout(settings *s);

/* For a forked child: whether no thread of the parent was using them. */
bool settings_are_at_rest(settings *s);

#endif
