#include "session/settings.h"

#include "base/text.h"
#include "base/words.h"
#include "journal/log.h"
#include "options/changes.h"
#include "os/file.h"
#include "os/platform.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

/* The options are made again while a model is being attached. A host may still be reading the older
 * ones, so those are kept. */
typedef struct beginning {
    struct beginning *older;
    const options *options;
} beginning;

struct settings {
    beginning *_Atomic initial;

    pthread_mutex_t change_lock; /* It allows one change at a time, and guards these two. */
    char fingerprint[HASH_TEXT_SIZE];
    char *config_text; /* It is the last that was accepted, so a bad edit blocks no other change. */

    pthread_mutex_t lock; /* It guards the rest, which only the holder of change_lock replaces. */
    deputy_options *given;
    const options *current;
    rollout rollout;
};

static bool is_enrolled(const options *o)
{
    pool p = {0};
    const char *id = o->device_id ? o->device_id : platform_device_id(&p);
    bool enrolled = rollout_enrols(id, o->candidate, o->rollout_percent);
    pool_free(&p);
    return enrolled;
}

static rollout_offer offer_of(const settings *s, const options *o)
{
    if (!o->candidate)
        return (rollout_offer){HASH_START, ROLLOUT_BASELINE};
    hash key =
        hash_text(hash_text(hash_text(HASH_START, "rolled back"), o->candidate), s->fingerprint);
    return (rollout_offer){key, !is_enrolled(o)       ? ROLLOUT_BASELINE
                                : o->shadow_share > 0 ? ROLLOUT_SHADOW
                                                      : ROLLOUT_CANDIDATE};
}

static deputy_status resolve_candidate(const deputy_options *given, const char *fingerprint,
                                       const options *baseline, options **out)
{
    deputy_options *changed = NULL;
    bool differs = false;
    deputy_status status = given_copy(given, &changed);
    if (status == DEPUTY_OK)
        status = given_set_list(changed, baseline->candidate);
    if (status == DEPUTY_OK)
        status = options_resolve_with(changed, fingerprint, baseline->config_text, out);
    if (status == DEPUTY_OK)
        status = options_check_change(baseline, *out, &differs);
    given_destroy(changed);
    return status_context(status, "candidate");
}

/* Gives the options that this device serves with. It reads the config file if `config_text` is
 * NULL. A candidate is checked even on a device that does not try it. */
static deputy_status resolve(settings *s, const deputy_options *given, const char *config_text,
                             const options **out, rollout_offer *out_offer)
{
    const char *fingerprint = s->fingerprint[0] ? s->fingerprint : NULL;
    options *baseline = NULL, *candidate = NULL;
    TRY(options_resolve_with(given, fingerprint, config_text, &baseline));
    deputy_status status = baseline->candidate
                               ? resolve_candidate(given, fingerprint, baseline, &candidate)
                               : DEPUTY_OK;
    if (status == DEPUTY_OK) {
        *out_offer = offer_of(s, baseline);
        rollout now = settings_rollout(s);
        bool serves_candidate = rollout_state_for(&now, *out_offer) == ROLLOUT_CANDIDATE;
        *out = options_retain(serves_candidate ? candidate : baseline);
    }
    options_release(baseline);
    options_release(candidate);
    return status;
}

static void accept_config(settings *s, const options *o)
{
    free(s->config_text);
    s->config_text = o->config_text ? strdup(o->config_text) : NULL;
}

static void put_in_force(settings *s, journal *j, const options *o, rollout_offer offer)
{
    pthread_mutex_lock(&s->lock);
    const options *old = s->current;
    s->current = options_retain(o);
    bool is_new_candidate = !hash_equal(offer.candidate, s->rollout.candidate);
    rollout_state before = s->rollout.state;
    rollout_accept(&s->rollout, offer);
    bool begins =
        rollout_is_trying(&s->rollout) && (is_new_candidate || s->rollout.state != before);
    pthread_mutex_unlock(&s->lock);
    options_release(old);
    log_set_level(o->log_level);
    if (begins)
        journal_event(j, DEPUTY_LOG_INFO, "rollout", NULL, "this device tries the candidate%s",
                      offer.wanted == ROLLOUT_SHADOW ? " in shadow" : "");
}

static deputy_status begin(settings *s, journal *j)
{
    const options *o = NULL;
    rollout_offer offer;
    TRY(resolve(s, s->given, NULL, &o, &offer));
    beginning *latest = malloc(sizeof *latest);
    if (!latest) {
        options_release(o);
        return fail_memory();
    }
    accept_config(s, o);
    put_in_force(s, j, o, offer);
    *latest = (beginning){s->initial, o};
    s->initial = latest;
    return DEPUTY_OK;
}

deputy_status settings_create(const deputy_options *given, settings **out)
{
    *out = NULL;
    settings *s = calloc(1, sizeof *s);
    if (!s)
        return fail_memory();
    pthread_mutex_init(&s->change_lock, NULL);
    pthread_mutex_init(&s->lock, NULL);
    deputy_status status = given_copy(given, &s->given);
    if (status == DEPUTY_OK)
        status = begin(s, NULL);
    if (status == DEPUTY_OK)
        *out = s;
    else
        settings_destroy(s);
    return status;
}

void settings_destroy(settings *s)
{
    if (!s)
        return;
    for (beginning *b; (b = s->initial); free(b)) {
        s->initial = b->older;
        options_release(b->options);
    }
    options_release(s->current);
    given_destroy(s->given);
    free(s->config_text);
    pthread_mutex_destroy(&s->change_lock);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

deputy_status settings_identify(settings *s, journal *j, const char *fingerprint)
{
    deputy_status status = DEPUTY_OK;
    pthread_mutex_lock(&s->change_lock);
    if (!s->fingerprint[0]) {
        text_format(s->fingerprint, sizeof s->fingerprint, "%s", fingerprint);
        if (s->current->config || s->current->candidate)
            status = begin(s, j);
    }
    pthread_mutex_unlock(&s->change_lock);
    return status;
}

deputy_status settings_add(settings *s, journal *j, const char *key, const char *value)
{
    pthread_mutex_lock(&s->change_lock);
    pthread_mutex_lock(&s->lock);
    deputy_status status = given_set(s->given, key, value, false);
    pthread_mutex_unlock(&s->lock);
    if (status == DEPUTY_OK)
        status = begin(s, j);
    pthread_mutex_unlock(&s->change_lock);
    return status;
}

const char *settings_fingerprint(const settings *s)
{
    return s->fingerprint;
}

const options *settings_initial(const settings *s)
{
    return s->initial->options;
}

const options *settings_hold(settings *s, rollout_state *out_arm)
{
    pthread_mutex_lock(&s->lock);
    const options *o = options_retain(s->current);
    if (out_arm)
        *out_arm = s->rollout.state;
    pthread_mutex_unlock(&s->lock);
    return o;
}

bool settings_have_new_aims(const settings *s, const options *o)
{
    return options_differ_in_aims(settings_initial(s), o);
}

deputy_status settings_given(settings *s, const char *candidate, deputy_options **out)
{
    pthread_mutex_lock(&s->lock);
    deputy_status status = given_copy(s->given, out);
    pthread_mutex_unlock(&s->lock);
    return status == DEPUTY_OK && candidate ? given_set_list(*out, candidate) : status;
}

static deputy_status take_up_locked(settings *s, journal *j, const deputy_options *given,
                                    const char *config_text)
{
    const options *o = NULL;
    rollout_offer offer;
    bool differs = false;
    TRY(resolve(s, given, config_text, &o, &offer));
    deputy_status status = options_check_change(s->current, o, &differs);
    if (status == DEPUTY_OK)
        accept_config(s, o);
    if (status == DEPUTY_OK && differs) {
        put_in_force(s, j, o, offer);
        journal_event(j, DEPUTY_LOG_INFO, "reconfigured", NULL,
                      "new options are in force, with policy=%s", policy_name(o->policy));
    }
    options_release(o);
    return status;
}

deputy_status settings_change(settings *s, journal *j, const deputy_options *base,
                              const deputy_options *changes)
{
    deputy_options *given = NULL;
    pthread_mutex_lock(&s->change_lock);
    deputy_status status = given_copy(base ? base : s->given, &given);
    if (status == DEPUTY_OK)
        status = given_merge(given, changes);
    if (status == DEPUTY_OK)
        status = take_up_locked(s, j, given, s->config_text);
    if (status == DEPUTY_OK) {
        pthread_mutex_lock(&s->lock);
        deputy_options *old = s->given;
        s->given = given;
        pthread_mutex_unlock(&s->lock);
        given = old;
    }
    pthread_mutex_unlock(&s->change_lock);
    given_destroy(given);
    return status;
}

deputy_status settings_reread_config(settings *s, journal *j)
{
    pthread_mutex_lock(&s->change_lock);
    deputy_status status = take_up_locked(s, j, s->given, NULL);
    pthread_mutex_unlock(&s->change_lock);
    return status;
}

bool settings_count_call(settings *s, bool is_candidate, const call_tally *call)
{
    pthread_mutex_lock(&s->lock);
    bool is_due = rollout_count(&s->rollout, is_candidate, call);
    pthread_mutex_unlock(&s->lock);
    return is_due;
}

bool settings_take_window(settings *s, call_tally *out)
{
    pthread_mutex_lock(&s->lock);
    bool is_due = rollout_take_window(&s->rollout, out);
    pthread_mutex_unlock(&s->lock);
    return is_due;
}

void settings_withdraw(settings *s, journal *j, hash candidate, const char *reason)
{
    pthread_mutex_lock(&s->change_lock);
    pthread_mutex_lock(&s->lock);
    bool is_withdrawn = rollout_withdraw(&s->rollout, candidate, reason);
    pthread_mutex_unlock(&s->lock);
    if (is_withdrawn) {
        journal_event(j, DEPUTY_LOG_WARNING, "rolled_back", NULL, "the candidate is withdrawn: %s",
                      reason);
        if (take_up_locked(s, j, s->given, s->config_text) != DEPUTY_OK)
            journal_event(j, DEPUTY_LOG_WARNING, "config_rejected", NULL, "%s", status_message());
    }
    pthread_mutex_unlock(&s->change_lock);
}

rollout settings_rollout(settings *s)
{
    pthread_mutex_lock(&s->lock);
    rollout copy = s->rollout;
    pthread_mutex_unlock(&s->lock);
    return copy;
}

bool settings_are_at_rest(settings *s)
{
    return system_lock_is_free(&s->change_lock) && system_lock_is_free(&s->lock);
}
