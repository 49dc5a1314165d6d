/* Staged rollouts: a share of devices tries a candidate's options, in earnest or in shadow, and
 * takes them back if they break their limits. docs/field.md gives the rules. */
#include "session/internal.h"

#include "base/text.h"
#include "base/words.h"
#include "os/file.h"

#include <stdlib.h>
#include <string.h>

#define CALLS_TO_JUDGE 20
#define MOST_FALLBACKS 0.1

static hash candidate_key(const session *s, const options *o)
{
    return hash_text(hash_text(hash_text(HASH_START, "rolled back"), o->candidate), s->fingerprint);
}

/* A device always draws the same lot for a candidate, so a rising share only adds devices. */
static bool is_enrolled(const options *o)
{
    void *machine = NULL;
    size_t bytes = 0;
    if (o->rollout_percent >= 100)
        return true;
    if (!o->device_id && file_read("/etc/machine-id", 4096, &machine, &bytes) != DEPUTY_OK)
        return false;
    const char *id = o->device_id ? o->device_id : words_trim(machine);
    bool is_in = id[0] && (double)(hash_text(hash_text(HASH_START, id), o->candidate).low % 10000) <
                              100 * o->rollout_percent;
    free(machine);
    return is_in;
}

deputy_status candidate_given(const deputy_options *given, const char *candidate,
                              deputy_options **out)
{
    char *text = strdup(candidate);
    char *rest = NULL;
    *out = NULL;
    deputy_status status = text ? given_copy(given, out) : fail_memory();
    for (char *item = text ? strtok_r(text, ";", &rest) : NULL; item && status == DEPUTY_OK;
         item = strtok_r(NULL, ";", &rest)) {
        char *value = strchr(item, '=');
        if (value)
            *value++ = '\0';
        item = words_trim(item);
        if (item[0])
            status = value ? given_set(*out, item, words_trim(value), false)
                           : fail(DEPUTY_INVALID, "\"%s\" is not KEY=VALUE", item);
    }
    free(text);
    return status_context(status, "candidate");
}

deputy_status resolve_for_arm(session *s, const deputy_options *given, const char *config_text,
                              options **out, arm *out_arm)
{
    const char *fingerprint = s->fingerprint[0] ? s->fingerprint : NULL;
    *out_arm = BASELINE;
    TRY(options_resolve_with(given, fingerprint, config_text, out));
    options *baseline = *out;
    if (!baseline->candidate)
        return DEPUTY_OK;
    deputy_options *changed = NULL;
    options *candidate = NULL;
    bool differs = false;
    deputy_status status = candidate_given(given, baseline->candidate, &changed);
    if (status == DEPUTY_OK)
        status = status_context(
            options_resolve_with(changed, fingerprint, baseline->config_text, &candidate),
            "candidate");
    if (status == DEPUTY_OK)
        status = status_context(check_live_changes(baseline, candidate, &differs), "candidate");
    given_destroy(changed);
    if (status == DEPUTY_OK && is_enrolled(baseline) &&
        !hash_equal(s->rollout.rolled_back, candidate_key(s, baseline)))
        *out_arm = baseline->shadow_share > 0 ? IN_SHADOW : CANDIDATE;
    *out = status != DEPUTY_OK ? NULL : *out_arm == CANDIDATE ? candidate : baseline;
    options_destroy(*out == candidate ? NULL : candidate);
    options_destroy(*out == baseline ? NULL : baseline);
    return status;
}

void rollout_adopt(session *s, arm taken)
{
    rollout *r = &s->rollout;
    hash key = s->options->candidate ? candidate_key(s, s->options) : HASH_START;
    if (!hash_equal(key, r->key)) {
        r->tallies[1] = r->window = (arm_tally){0};
        r->is_recalled = false;
        r->reason[0] = '\0';
    }
    if (taken != BASELINE && (taken != r->arm || !hash_equal(key, r->key)))
        journal_event(s->journal, DEPUTY_LOG_INFO, "rollout", NULL,
                      "this device tries the candidate%s", taken == IN_SHADOW ? " in shadow" : "");
    r->key = key;
    r->arm = taken;
}

static void add_to(arm_tally *sum, const arm_tally *call)
{
    sum->calls += call->calls;
    sum->timed_calls += call->timed_calls;
    sum->fallbacks += call->fallbacks;
    sum->ns += call->ns;
    sum->error = fmax(sum->error, call->error);
}

bool leads_calls(const region *r)
{
    const region *leader = NULL;
    return atomic_compare_exchange_strong(&r->session->rollout.leader, &leader, r) || leader == r;
}

void session_count_call(session *s, const region *r, bool is_candidate, arm_tally call)
{
    pthread_mutex_lock(&s->lock);
    if (!leads_calls(r))
        call.calls = call.timed_calls = 0;
    add_to(&s->rollout.tallies[is_candidate], &call);
    if (is_candidate)
        add_to(&s->rollout.window, &call);
    if (s->rollout.window.calls >= CALLS_TO_JUDGE)
        watch_wake(s);
    pthread_mutex_unlock(&s->lock);
}

static void roll_back(session *s, const char *reason)
{
    pthread_mutex_lock(&s->lock);
    s->rollout.rolled_back = s->rollout.key;
    text_format(s->rollout.reason, sizeof s->rollout.reason, "%s", reason);
    pthread_mutex_unlock(&s->lock);
    journal_event(s->journal, DEPUTY_LOG_WARNING, "rolled_back", NULL,
                  "the candidate is withdrawn: %s", reason);
    if (session_reconfigure(s, NULL) != DEPUTY_OK)
        journal_event(s->journal, DEPUTY_LOG_WARNING, "config_rejected", NULL, "%s",
                      status_message());
}

void rollout_recall(session *s)
{
    pthread_mutex_lock(&s->lock);
    bool is_due = s->rollout.arm != BASELINE && !s->rollout.is_recalled;
    hash key = s->rollout.key;
    s->rollout.is_recalled |= is_due;
    pthread_mutex_unlock(&s->lock);
    void *reason = NULL;
    size_t bytes = 0;
    char text[MESSAGE_SIZE];
    if (is_due && !s->options->retune && store_get(s->store, ENTRY_FINDINGS, key, &reason, &bytes))
        roll_back(s, text_format(text, sizeof text, "at an earlier start, %.*s", (int)bytes,
                                 (const char *)reason));
    free(reason);
}

static bool has_broken_limits(session *tried, const arm_tally *window, char *why, size_t size)
{
    const options *o = tried->options;
    double ms = window->ns / (double)window->timed_calls / MILLISECOND;
    if ((double)window->fallbacks > MOST_FALLBACKS * (double)window->calls)
        text_format(why, size, "%lld of %lld calls fell back", (long long)window->fallbacks,
                    (long long)window->calls);
    else if (window->error > o->max_error)
        text_format(why, size, "its error of %.3g is over max_error=%g", window->error,
                    o->max_error);
    else if (2 * window->timed_calls >= window->calls && ms > o->max_latency_ms)
        text_format(why, size, "its calls take %.3g ms, over max_latency_ms=%g", ms,
                    o->max_latency_ms);
    else if (window->timed_calls && session_check_limits(tried) == DEPUTY_LIMIT_MISSED)
        text_format(why, size, "%s", status_message());
    else
        return false;
    return true;
}

void rollout_review(session *s)
{
    rollout_recall(s);
    pthread_mutex_lock(&s->lock);
    arm_tally window = s->rollout.window;
    hash key = s->rollout.key;
    session *tried = s->rollout.arm == IN_SHADOW   ? s->rollout.shadow
                     : s->rollout.arm == CANDIDATE ? s
                                                   : NULL;
    bool is_due = window.calls >= CALLS_TO_JUDGE;
    if (is_due)
        s->rollout.window = (arm_tally){0};
    pthread_mutex_unlock(&s->lock);
    char why[MESSAGE_SIZE];
    if (!is_due || !tried || !has_broken_limits(tried, &window, why, sizeof why))
        return;
    store_put(s->store, ENTRY_FINDINGS, key, "a candidate that was rolled back", why, strlen(why));
    roll_back(s, why);
}

static json_t *tally_json(const arm_tally *t)
{
    return json_pack("{sI so sI so}", "calls", (json_int_t)t->calls, "latency_ms",
                     number_json(t->ns / (double)t->timed_calls / MILLISECOND), "fallbacks",
                     (json_int_t)t->fallbacks, "error", number_json(fmin(t->error, 1e30)));
}

json_t *rollout_json(const session *s)
{
    static const char *const arms[] = {"baseline", "candidate", "shadow"};
    const rollout *r = &s->rollout;
    if (!s->options->candidate)
        return json_null();
    return json_pack("{ss so so so}", "arm", arms[r->arm], "rolled_back",
                     r->reason[0] ? text_json(r->reason) : json_null(), "baseline",
                     tally_json(&r->tallies[0]), "candidate", tally_json(&r->tallies[1]));
}
