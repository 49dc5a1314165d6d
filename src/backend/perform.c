/* The path that every call takes: its turn, a worker to do it, and the aftermath of a fault. */
#include "backend/internal.h"

#include "base/clock.h"
#include "journal/log.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

#define BRIEF_NS (20 * MILLISECOND) /* How long a run waits for a call that is usually quick. */
#define RELEASE_NS (2 * SECOND)
#define WARM_RUNS 2

static void lose_slices(backend *b)
{
    b->generation++;
    b->process = 0;
    if (b->remote.worker)
        worker_end(b->remote.worker);
}

static deputy_status perform_in_worker(backend *b, job *j, bool may_grow, const deadline *until)
{
    b->epoch += may_grow;
    deputy_status status = remote_perform(&b->remote, j, until);
    b->epoch += may_grow;
    b->runs += j->op == OP_RUN;
    b->mapped_bytes = b->remote.mapped_bytes;
    b->mapped_count = b->remote.mapped_count;
    b->process = worker_process(b->remote.worker);
    /* A backend that passes on such a status, from a process of its own, is in doubt too. */
    bool in_doubt = status == DEPUTY_RESET || status == DEPUTY_CRASHED || status == DEPUTY_TIMEOUT;
    if (in_doubt || !worker_is_usable(b->remote.worker))
        lose_slices(b);
    return status;
}

/* What was planned and stored for one driver must not go to another. */
static deputy_status replace_worker(backend *b, const deadline *until)
{
    lose_slices(b);
    pthread_mutex_lock(&b->turn.lock);
    b->growth = (growth){0};
    pthread_mutex_unlock(&b->turn.lock);
    b->runs = 0;
    deputy_capabilities now;
    const deputy_capabilities *was = &b->capabilities;
    job j = {.op = OP_OPEN, .settings = &b->settings, .result = &now, .result_bytes = sizeof now};
    deputy_status status = perform_in_worker(b, &j, true, until);
    if (status == DEPUTY_OK)
        status = job_check(&j);
    if (status == DEPUTY_OK &&
        (strcmp(now.device, was->device) != 0 || strcmp(now.version, was->version) != 0 ||
         now.mode_count != was->mode_count))
        status = fail(DEPUTY_UNAVAILABLE, "the device was %s (%s), and is now %s (%s)", was->device,
                      was->version, now.device, now.version);
    if (status != DEPUTY_OK)
        lose_slices(b);
    return status;
}

static bool makes_slice(operation op)
{
    return op == OP_COMPILE || op == OP_LOAD;
}

static deputy_status perform_isolated(backend *b, job *j, compiled *c, timeout limit)
{
    if (limit.cancelled && *limit.cancelled)
        return fail(DEPUTY_CANCELLED, "cancelled");
    deadline until = deadline_of(limit);
    bool needs_worker = j->op != OP_OPEN && (!c || makes_slice(j->op));
    /* A worker that died while idle must not get the next slice the blame. */
    if (needs_worker && (!worker_is_usable(b->remote.worker) || worker_has_died(b->remote.worker)))
        TRY(replace_worker(b, &until));
    bool may_grow = j->op != OP_SENSE;
    if (c && j->op == OP_RUN) {
        may_grow = c->runs < WARM_RUNS;
        c->runs += may_grow;
    }
    return perform_in_worker(b, j, may_grow, &until);
}

static deputy_status perform_in_turn(backend *b, job *j, compiled *c, timeout limit)
{
    if (c && !makes_slice(j->op) && c->generation != b->generation)
        return fail(DEPUTY_RESET, "the compiled slice was lost when %s",
                    b->settings.isolated ? "its worker ended" : "the device was reset");
    deputy_status status =
        b->settings.isolated ? perform_isolated(b, j, c, limit) : job_perform(&b->local, j);
    if (status == DEPUTY_RESET && !b->settings.isolated)
        b->generation++;
    if (c && makes_slice(j->op))
        c->generation = b->generation;
    return status == DEPUTY_OK ? job_check(j) : status;
}

static void free_slice(compiled *c)
{
    backend *b = c->backend;
    job j = {.op = OP_RELEASE, .compiled = c->handle};
    deadline until = deadline_of((timeout){.ns = RELEASE_NS});
    deputy_status status = DEPUTY_OK;
    if (b->settings.isolated && c->generation == b->generation)
        status = perform_in_worker(b, &j, true, &until);
    else if (!b->settings.isolated && c->fork_count == system_fork_count())
        status = job_perform(&b->local, &j); /* Not an inherited one: that can hang. */
    if (status != DEPUTY_OK)
        log_line(DEPUTY_LOG_INFO, "%s: %s", b->spec.name, status_message());
    graph_release(c->graph);
    free(c);
}

static void do_chores(backend *b, compiled *released, bool doomed)
{
    char message[MESSAGE_SIZE];
    memcpy(message, status_message(), sizeof message);
    if (doomed)
        lose_slices(b);
    while (released) {
        compiled *next = released->next;
        free_slice(released);
        released = next;
    }
    status_set_message("%s", message);
}

/* With the lock held, which it gives up too. First does what others have left for the holder. */
static void leave_turn(backend *b)
{
    while (b->released || b->doomed) {
        compiled *released = b->released;
        bool doomed = b->doomed;
        b->released = NULL;
        b->doomed = false;
        pthread_mutex_unlock(&b->turn.lock);
        do_chores(b, released, doomed);
        pthread_mutex_lock(&b->turn.lock);
    }
    turn_give(&b->turn);
    pthread_mutex_unlock(&b->turn.lock);
}

static turn_request turn_for(const backend *b, operation op, timeout limit)
{
    bool isolated = b->settings.isolated;
    bool quick = op == OP_SENSE || op == OP_SHAPES;
    return (turn_request){
        .slow_after_ns = op == OP_RUN ? NEVER : (quick ? BRIEF_NS : 0),
        .impatient = isolated && op == OP_RUN, /* The standby has nothing to fall back on. */
        .cancelled = isolated ? limit.cancelled : NULL,
    };
}

deputy_status backend_perform(backend *b, job *j, compiled *c, timeout limit)
{
    if (j->op == OP_RUN && !b->settings.isolated && (b->capabilities.features & DEPUTY_REENTRANT))
        return perform_in_turn(b, j, c, limit);
    pthread_mutex_lock(&b->turn.lock);
    deputy_status status = turn_take(&b->turn, turn_for(b, j->op, limit));
    pthread_mutex_unlock(&b->turn.lock);
    if (status != DEPUTY_OK)
        return fail(status, "%s", status == DEPUTY_BUSY ? "busy with a slow call" : "cancelled");
    status = perform_in_turn(b, j, c, limit);
    pthread_mutex_lock(&b->turn.lock);
    leave_turn(b);
    return status;
}

/* Waits for runs, so that none of them is left with a chore, but not for a slow call. */
static void leave_chore(backend *b, compiled *released, bool doomed)
{
    pthread_mutex_lock(&b->turn.lock);
    turn_request wanted = {.slow_after_ns = BRIEF_NS, .impatient = true};
    bool ours = turn_take(&b->turn, wanted) == DEPUTY_OK;
    b->doomed = b->doomed || doomed;
    if (released) {
        released->next = b->released;
        b->released = released;
    }
    if (ours)
        leave_turn(b);
    else
        pthread_mutex_unlock(&b->turn.lock);
}

void backend_discard(compiled *c)
{
    leave_chore(c->backend, c, false);
}

void backend_restart(backend *b)
{
    if (b->settings.isolated)
        leave_chore(b, NULL, true);
}
