/* The least fallback that works. Each fault that follows soon after another costs a backend more:
 *
 *   1. the plan is loaded again, in a new worker if the old one is gone
 *   2. the tuner replays the input, and moves the guilty group if the fault repeats
 *   3. the slice leaves the backend, for a while
 *   4. the backend is dropped, for a while
 *
 * A wrong answer starts at the second step. */
#include "session/internal.h"

#include <stdlib.h>

enum { RELOAD = 1, REPLAY, AVOID_SLICE };

#define CALLS_TO_FORGIVE 100
#define FIRST_PAUSE (2 * SECOND)
#define MOST_DOUBLINGS 9

int64_t pause_after(unsigned retries)
{
    return FIRST_PAUSE << (retries < MOST_DOUBLINGS ? retries : MOST_DOUBLINGS);
}

steering steering_of(const session *s)
{
    steering result = {.policy = s->options->policy};
    if (result.policy != POLICY_CPU &&
        (s->cpu_is_hot || s->battery_is_low)) /* The kill switch holds. */
        result.policy = s->cpu_is_hot ? POLICY_COVERAGE : POLICY_ENERGY;
    for (int b = 0; b < MAX_BACKENDS; b++)
        result.backends[b] = s->backend_states[b].restraint;
    return result;
}

static bool uses_any(const shape_state *state, uint32_t backends)
{
    for (int b = 0; state->tuned && b < MAX_BACKENDS; b++)
        if (backends & 1U << b && plan_uses_backend(state->tuned->plan, &state->tuned->table, b))
            return true;
    return false;
}

void steer(session *s, uint32_t unfit)
{
    uint32_t dropped = 0;
    for (int b = 0; b < MAX_BACKENDS; b++)
        dropped |= s->backend_states[b].restraint.dropped ? 1U << b : 0;
    for (region *r = s->regions; r; r = r->next) {
        for (shape_state *state = r->states; state; state = state->next) {
            if (uses_any(state, unfit))
                job_suspend(state);
            state->is_distrusted |= uses_any(state, dropped);
            if (state->last_call && (state->service || !needs_no_plan(s->options)))
                job_request(state, JOB_FIND_PLAN);
        }
    }
}

static int64_t start_pause(session *s, int b)
{
    backend_state *about = &s->backend_states[b];
    int64_t pause = pause_after(about->drops++);
    about->retry_at = clock_now() + pause;
    watch_wake(s);
    return pause;
}

void drop_backend(session *s, int b)
{
    s->backend_states[b].restraint.dropped = true;
    journal_event(s->journal, DEPUTY_LOG_WARNING, "dropped", s->specs[b].name,
                  "it keeps failing, and is left out for %d s", (int)(start_pause(s, b) / SECOND));
    steer(s, 1U << b);
}

/* False if the backend has no other slice, so that avoiding this one would be dropping it. */
static bool avoid_slice(shape_state *state, int slice, int b)
{
    const plan *p = state->tuned->plan;
    uint32_t slices = 0;
    for (uint32_t i = 0; i < p->slice_count; i++)
        slices += state->tuned->table.targets[p->slices[i].target].backend == b;
    if (slice == NO_SLICE || slices < 2 ||
        !(state->avoided || (state->avoided = calloc(p->group_count, 1))))
        return false;
    for (uint32_t i = 0; i < p->slices[slice].count; i++)
        state->avoided[p->order[p->slices[slice].first + i]] |= (uint8_t)(1U << b);
    session *s = state->region->session;
    int64_t pause = pause_after(state->retries++);
    state->retry_at = clock_now() + pause;
    watch_wake(s);
    journal_event(s->journal, DEPUTY_LOG_WARNING, "slice_dropped", s->specs[b].name,
                  "slice %d keeps failing, and leaves it for %d s", slice, (int)(pause / SECOND));
    job_request(state, JOB_FIND_PLAN);
    return true;
}

static void strike(shape_state *state, const outcome *what, int b)
{
    session *s = state->region->session;
    /* A reset takes every slice with it, and a worker that leaked is simply replaced. */
    s->backend_states[b].has_faulted |=
        what->status != DEPUTY_RESET && !status_is_shortage(what->status);
    if (state->service && executor_good_calls(state->service->executor) >= CALLS_TO_FORGIVE)
        state->failures[b] = 0;
    /* Unchecked calls are no evidence against lying, so wrong answers are never forgiven. */
    uint8_t *count =
        what->trouble == TROUBLE_WRONG ? &state->wrong_answers[b] : &state->failures[b];
    *count += *count <= AVOID_SLICE;
    int step_taken = *count + (what->trouble == TROUBLE_WRONG);
    bool may_tune = s->options->planning != PLANNING_OFF;
    if (step_taken == RELOAD)
        job_request(state, JOB_RELOAD);
    else if (step_taken == REPLAY && may_tune)
        job_request(state, JOB_PLAN_AGAIN);
    else if (step_taken > AVOID_SLICE || !may_tune || !avoid_slice(state, what->slice, b))
        drop_backend(s, b);
}

static void slow_down(session *s, int b, double slowdown)
{
    restraint *r = &s->backend_states[b].restraint;
    if (steering_of(s).policy == POLICY_COVERAGE || s->options->planning == PLANNING_OFF)
        return;
    r->slowdown = fmax(r->slowdown, 1) * slowdown;
    start_pause(s, b);
    steer(s, 0);
}

void recover(shape_state *state, const outcome *what)
{
    session *s = state->region->session;
    const tuned_plan *tuned = state->tuned;
    int b = what->slice == NO_SLICE
                ? CPU
                : tuned->table.targets[tuned->plan->slices[what->slice].target].backend;
    if (what->trouble == TROUBLE_SLOW) {
        slow_down(s, b, what->slowdown);
        return;
    }
    job_suspend(state);
    journal_count(s->journal, COUNTER_WORKER_RESTARTS,
                  s->options->isolation == ISOLATION_PROCESS &&
                      (what->status == DEPUTY_CRASHED || what->status == DEPUTY_KILLED ||
                       what->status == DEPUTY_TIMEOUT || what->status == DEPUTY_RESET));
    if (what->trouble == TROUBLE_DOUBTFUL && s->options->planning != PLANNING_OFF &&
        state->doubts++ < 2) {
        job_request(state, JOB_PLAN_AGAIN);
        return;
    }
    outcome struck = *what;
    struck.trouble = what->trouble == TROUBLE_DOUBTFUL ? TROUBLE_WRONG : what->trouble;
    state->is_distrusted = true;
    for (int suspect = 1; suspect < MAX_BACKENDS; suspect++)
        if (b == CPU ? plan_uses_backend(tuned->plan, &tuned->table, suspect) : b == suspect)
            strike(state, &struck, suspect);
}

int64_t lift_restraints(session *s, int64_t now)
{
    int64_t next = NEVER;
    for (int b = 1; b < MAX_BACKENDS; b++) {
        backend_state *about = &s->backend_states[b];
        if (about->retry_at > now && about->retry_at < next)
            next = about->retry_at;
        if (!about->retry_at || about->retry_at > now)
            continue;
        journal_event(s->journal, DEPUTY_LOG_INFO, "retry", s->specs[b].name, "it is tried again");
        about->retry_at = 0;
        about->restraint.dropped = false;
        about->restraint.slowdown = 0;
        steer(s, 0);
    }
    for (region *r = s->regions; r; r = r->next) {
        for (shape_state *state = r->states; state; state = state->next) {
            if (state->retry_at > now && state->retry_at < next)
                next = state->retry_at;
            if (!state->retry_at || state->retry_at > now)
                continue;
            state->retry_at = 0;
            free(state->avoided);
            state->avoided = NULL;
            job_request(state, JOB_FIND_PLAN);
        }
    }
    return next;
}
