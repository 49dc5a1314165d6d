#include "policy/rollout.h"

#include "base/text.h"

#include <assert.h>
#include <math.h>

#define MOST_FALLBACKS 0.1
#define LONGEST_REST (10 * SECOND)

/* The state that each wish leads to, for a candidate that has not been withdrawn and for one that
 * has. */
static const rollout_state transitions[ROLLOUT_STATE_COUNT][2] = {
    [ROLLOUT_BASELINE] = {ROLLOUT_BASELINE, ROLLOUT_WITHDRAWN},
    [ROLLOUT_CANDIDATE] = {ROLLOUT_CANDIDATE, ROLLOUT_WITHDRAWN},
    [ROLLOUT_SHADOW] = {ROLLOUT_SHADOW, ROLLOUT_WITHDRAWN},
};

bool rollout_enrols(const char *device_id, const char *candidate, double percent)
{
    uint64_t lot = hash_text(hash_text(HASH_START, device_id), candidate).low % 10000;
    return percent >= 100 || (device_id[0] && (double)lot < 100 * percent);
}

rollout_state rollout_state_for(const rollout *r, rollout_offer offer)
{
    assert(offer.wanted != ROLLOUT_WITHDRAWN);
    bool is_withdrawn =
        !hash_equal(r->withdrawn, (hash){0}) && hash_equal(r->withdrawn, offer.candidate);
    return transitions[offer.wanted][is_withdrawn];
}

void rollout_accept(rollout *r, rollout_offer offer)
{
    if (!hash_equal(offer.candidate, r->candidate)) {
        r->candidate_calls = r->window = (call_tally){0};
        r->reason[0] = '\0';
    }
    r->candidate = offer.candidate;
    r->state = rollout_state_for(r, offer);
    assert(!r->reason[0] || r->state == ROLLOUT_WITHDRAWN);
}

bool rollout_withdraw(rollout *r, hash candidate, const char *reason)
{
    if (!rollout_is_trying(r) || !hash_equal(candidate, r->candidate))
        return false;
    r->state = ROLLOUT_WITHDRAWN;
    r->withdrawn = candidate;
    text_format(r->reason, sizeof r->reason, "%s", reason);
    return true;
}

static void add(call_tally *sum, const call_tally *call)
{
    sum->calls += call->calls;
    sum->timed_calls += call->timed_calls;
    sum->fallbacks += call->fallbacks;
    sum->ns += call->ns;
    sum->error = fmax(sum->error, call->error);
}

static bool is_due(const rollout *r)
{
    return rollout_is_trying(r) && r->window.calls >= CALLS_TO_JUDGE;
}

bool rollout_count(rollout *r, bool is_candidate, const call_tally *call)
{
    add(is_candidate ? &r->candidate_calls : &r->baseline_calls, call);
    if (is_candidate)
        add(&r->window, call);
    return is_due(r);
}

bool rollout_take_window(rollout *r, call_tally *out)
{
    if (!is_due(r))
        return false;
    *out = r->window;
    r->window = (call_tally){0};
    return true;
}

bool rollout_window_fails(const call_tally *window, double max_error, double max_latency_ms,
                          char *why, size_t size)
{
    double ms = window->ns / (double)window->timed_calls / MILLISECOND;
    if ((double)window->fallbacks > MOST_FALLBACKS * (double)window->calls)
        text_format(why, size, "%lld of %lld calls fell back", (long long)window->fallbacks,
                    (long long)window->calls);
    else if (window->error > max_error)
        text_format(why, size, "its error of %.3g is over max_error=%g", window->error, max_error);
    else if (2 * window->timed_calls >= window->calls && ms > max_latency_ms)
        text_format(why, size, "its calls take %.3g ms, over max_latency_ms=%g", ms,
                    max_latency_ms);
    else
        return false;
    return true;
}

int64_t rollout_next_repeat(int64_t due, int64_t start, int64_t end, double share)
{
    double rest = (double)(end - start) * (1 / fmax(share, 1e-6) - 1);
    return (due > end ? due : end) + (int64_t)fmin(rest, LONGEST_REST);
}
