#include "app/router.h"

#include "app/remote_link.h"
#include "backend/queue.h"
#include "base/clock.h"
#include "base/text.h"
#include "check/tolerance.h"
#include "graph/tensor.h"
#include "policy/backoff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PROBATION_CHECKS 4 /* Answers that must agree with the local ones before any is served. */
#define CHECK_SPACING 50   /* Later checks take one part in this many of the time. */
/* Asking a server again costs no tuning, so its pauses are this many times shorter than a
 * backend's: from 0.1 s to about a minute. */
#define PAUSE_DIVISOR 20
#define WORKER_MARGIN SECOND /* libcurl's own timeout comes first, and spares the worker. */

/* The better of the latest two times, so that one slow call decides nothing. */
typedef struct timing {
    int64_t latest, estimate; /* 0 until there is one. */
} timing;

struct router {
    local_model local;
    int64_t timeout_ns;
    pthread_mutex_t lock; /* Held over a request. Other calls meanwhile run here. */
    remote_link *link;
    int checks_owed;
    bool disagreed; /* The latest check found a wrong answer. */
    int64_t next_check, resume_at;
    backoff backoff;
    /* These hold for the shapes of the latest call. */
    timing here, there;
    deputy_shape shapes[]; /* There is one for every port. */
};

deputy_status router_open(const local_model *local, router **out)
{
    *out = NULL;
    const options *o = session_options(local->session);
    if (!o->remote)
        return DEPUTY_OK;
    if (local->ports->stateful)
        return fail(DEPUTY_INVALID, "option remote: the model keeps state between calls");
    size_t count = local->ports->input_count + local->ports->output_count;
    router *r = calloc(1, sizeof *r + count * sizeof r->shapes[0]);
    if (!r)
        return fail_memory();
    deputy_status status = link_open(o, local->format, local->ports, &r->link);
    if (status != DEPUTY_OK) {
        free(r);
        if (status == DEPUTY_INVALID || o->strict)
            return status_context(status, "option remote");
        journal_event(session_journal(local->session), DEPUTY_LOG_WARNING, "remote", "remote",
                      "the remote model cannot be used: %s", status_message());
        return DEPUTY_OK;
    }
    r->local = *local;
    r->timeout_ns = (int64_t)(o->remote_timeout_ms * MILLISECOND);
    r->checks_owed = PROBATION_CHECKS;
    for (size_t i = 0; i < count; i++)
        r->shapes[i] = local->ports->inputs[i].declared;
    pthread_mutex_init(&r->lock, NULL);
    *out = r;
    return DEPUTY_OK;
}

void router_close(router *r)
{
    if (!r)
        return;
    link_close(r->link);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

static void note_time(timing *t, int64_t ns)
{
    t->estimate = t->latest && t->latest < ns ? t->latest : ns;
    t->latest = ns;
}

/* What is known about other shapes is of no use for these. */
static void follow_shapes(router *r, const deputy_buffer *inputs)
{
    const model_ports *ports = r->local.ports;
    bool same = true;
    for (size_t i = 0; i < ports->input_count; i++) {
        same &= shape_equal(&r->shapes[i], &inputs[i].shape);
        r->shapes[i] = inputs[i].shape;
    }
    if (same)
        return;
    for (size_t i = 0; i < ports->output_count; i++)
        r->shapes[ports->input_count + i] = ports->outputs[i].declared;
    r->here = r->there = (timing){0};
}

static void learn(router *r, const deputy_call *call, int64_t ns)
{
    follow_shapes(r, call->inputs);
    for (size_t i = 0; i < r->local.ports->output_count; i++)
        r->shapes[r->local.ports->input_count + i] = call->outputs[i].shape;
    note_time(&r->here, ns);
}

/* `spare_ns` is kept back from the call's deadline, if the server can still answer in the rest. */
static int64_t time_allowed(const router *r, int64_t spare_ns)
{
    int64_t allowed = r->timeout_ns + WORKER_MARGIN;
    int64_t deadline = urgency_of_thread()->deadline;
    int64_t left = deadline ? deadline - clock_now() : NEVER;
    if (left - spare_ns > r->there.estimate)
        left -= spare_ns;
    return left < allowed ? left : allowed;
}

static deputy_status ask(router *r, const deputy_call *call, int64_t limit_ns,
                         const deputy_buffer **out)
{
    int64_t start = clock_now();
    TRY(link_run(r->link, r->shapes, call->inputs, limit_ns, out));
    note_time(&r->there, clock_now() - start);
    return DEPUTY_OK;
}

static deputy_status deliver(router *r, const deputy_buffer *outputs, deputy_call *call)
{
    for (uint32_t i = 0; i < r->local.ports->output_count; i++) {
        TRY(call->allocate(call, i, &outputs[i].shape));
        if (outputs[i].bytes)
            memcpy(call->outputs[i].data, outputs[i].data, outputs[i].bytes);
    }
    journal_count(session_journal(r->local.session), COUNTER_REMOTE_RUNS, 1);
    return DEPUTY_OK;
}

static void set_aside(router *r)
{
    r->resume_at = clock_now() + backoff_fail(&r->backoff) / PAUSE_DIVISOR;
    r->checks_owed = PROBATION_CHECKS;
    journal_fallback(session_journal(r->local.session), DEPUTY_LOG_WARNING, "remote", "remote",
                     "%s; answered locally", status_message());
}

static deputy_status compare(const router *r, const deputy_buffer *got, const deputy_call *call)
{
    const options *o = session_hold_options(r->local.session);
    double limit = o->max_error;
    options_release(o);
    for (size_t i = 0; i < r->local.ports->output_count; i++) {
        const deputy_port *port = &r->local.ports->outputs[i];
        /* A server does not say how it computes, so it is allowed the rounding of float16. */
        double usual =
            tolerance_base(port->quantization.count ? ARITHMETIC_QUANTIZED : ARITHMETIC_NARROW);
        deputy_difference d = {0};
        TRY(deputy_difference_add(&d, port, &got[i], &call->outputs[i]));
        double error = deputy_difference_judged(&d);
        if (!(error <= (isnan(limit) ? usual : limit)))
            return fail(DEPUTY_FAILED, "the server's \"%s\" differs from the local one by %.2g%%",
                        port->name, 100 * error);
    }
    return DEPUTY_OK;
}

static bool prefers_there(const router *r, remote_when when)
{
    return when == REMOTE_ALWAYS || r->there.estimate < r->here.estimate;
}

/* Compares the server's answer, and its time, with the local answer that the call now holds. */
static void check(router *r, remote_when when, const deputy_call *call)
{
    const deputy_buffer *outputs;
    int64_t limit = time_allowed(r, 0);
    if (limit <= r->there.estimate) {
        r->there.estimate -= r->there.estimate / CHECK_SPACING; /* It may have got faster. */
        return;
    }
    bool answered = ask(r, call, limit, &outputs) == DEPUTY_OK;
    if (answered)
        r->disagreed = compare(r, outputs, call) != DEPUTY_OK;
    if (!answered || r->disagreed) {
        set_aside(r);
        return;
    }
    r->checks_owed -= r->checks_owed > 0;
    const timing *extra = prefers_there(r, when) ? &r->here : &r->there;
    r->next_check = clock_now() + CHECK_SPACING * extra->estimate;
}

static bool check_is_due(const router *r)
{
    return r->checks_owed || !r->there.estimate || clock_now() >= r->next_check;
}

/* Returns whether the server has answered. */
static bool try_first(router *r, remote_when when, deputy_call *call, deputy_status *out_status)
{
    const deputy_buffer *outputs;
    follow_shapes(r, call->inputs);
    int64_t limit = time_allowed(r, r->here.estimate);
    if (check_is_due(r) || !prefers_there(r, when) || limit <= r->there.estimate)
        return false;
    if (ask(r, call, limit, &outputs) != DEPUTY_OK) {
        set_aside(r);
        return false;
    }
    backoff_credit(&r->backoff);
    *out_status = deliver(r, outputs, call);
    return true;
}

static deputy_status ask_last(router *r, deputy_call *call)
{
    const model_ports *ports = r->local.ports;
    const deputy_buffer *outputs;
    if (r->disagreed)
        return fail(DEPUTY_FAILED, "its latest answer was wrong");
    follow_shapes(r, call->inputs);
    for (size_t i = 0; i < ports->output_count; i++)
        if (shape_is_open(&r->shapes[ports->input_count + i]))
            return fail(DEPUTY_UNSUPPORTED, "the shape of \"%s\" is not known",
                        ports->outputs[i].name);
    TRY(ask(r, call, r->timeout_ns + WORKER_MARGIN, &outputs));
    return deliver(r, outputs, call);
}

static deputy_status last_resort(router *r, deputy_call *call, deputy_status local_status)
{
    char why[MESSAGE_SIZE];
    text_format(why, sizeof why, "%s", status_message());
    pthread_mutex_lock(&r->lock);
    deputy_status status = ask_last(r, call);
    pthread_mutex_unlock(&r->lock);
    if (status != DEPUTY_OK)
        return fail(local_status, "%s; nor could the server answer: %s", why, status_message());
    journal_fallback(session_journal(r->local.session), DEPUTY_LOG_WARNING, "last_resort", "remote",
                     "%s; answered by the server", why);
    return DEPUTY_OK;
}

deputy_status router_answer(router *r, answer *a)
{
    const options *o = session_hold_options(r->local.session);
    bool is_switched_off = o->policy == POLICY_CPU;
    remote_when when = o->remote_when;
    options_release(o);
    if (is_switched_off)
        return r->local.run(r->local.owner, &a->call);
    deputy_status status = DEPUTY_OK;
    bool eager = when != REMOTE_ON_FAILURE;
    if (eager && pthread_mutex_trylock(&r->lock) == 0) {
        bool answered = try_first(r, when, &a->call, &status);
        pthread_mutex_unlock(&r->lock);
        if (answered)
            return status;
    }
    int64_t start = clock_now();
    status = r->local.run(r->local.owner, &a->call);
    if (status != DEPUTY_OK)
        return a->lacks_room ? status : last_resort(r, &a->call, status);
    if (pthread_mutex_trylock(&r->lock) == 0) {
        bool recurs = r->here.latest; /* A shape that never comes back is not worth a check. */
        learn(r, &a->call, clock_now() - start);
        if (eager && recurs && check_is_due(r) && clock_now() >= r->resume_at)
            check(r, o->remote_when, &a->call);
        pthread_mutex_unlock(&r->lock);
    }
    return DEPUTY_OK;
}
