#include "backend/channel.h"

#include "backend/fifo_lock.h"
#include "backend/growth.h"
#include "backend/worker_link.h"
#include "base/clock.h"
#include "journal/log.h"
#include "os/system.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define BRIEF_NS (20 * MILLISECOND) /* How long a run waits for a call that is usually quick. */
#define RELEASE_NS (2 * SECOND)
#define CLOSE_NS SECOND
#define RESTART_NS (10 * SECOND)
#define WARM_RUNS 2

struct channel_slice {
    handle handle;
    uint64_t generation;
    unsigned fork_count;
    unsigned runs;       /* Counted only until the slice is warm. */
    graph *graph;        /* A backend in this process may borrow from the graph. */
    channel_slice *next; /* Links the slices that wait to be freed. */
};

struct channel {
    const backend_settings *settings;
    deputy_capabilities capabilities;
    unsigned fork_count;
    channel *next; /* Guarded by `list_lock`. */

    /* Only the holder of `access` uses these. */
    fifo_lock access;
    instance local;
    worker_link link;
    sharing_user sharing;
    bool may_grow;     /* Of the call that the worker has now. */
    deadline run_ends; /* Of a submitted run. */

    /* These change under `access.mutex`. The first two are chores for the holder of `access`. */
    channel_slice *released;
    atomic_bool must_restart;
    growth growth;

    _Atomic uint64_t generation; /* Goes up when compiled slices are lost. */
    _Atomic uint64_t epoch;      /* As in growth_sample, and odd while such a call lasts. */
    _Atomic uint64_t runs, mapped_bytes, mapped_count;
    atomic_int process;
    atomic_bool was_ended_by_guest; /* Of the latest worker that was lost. */
};

/* ---- Forks ----------------------------------------------------------------------------------- */

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static channel *channels;

static void lock_all(void)
{
    pthread_mutex_lock(&list_lock);
    for (channel *ch = channels; ch; ch = ch->next)
        pthread_mutex_lock(&ch->access.mutex);
}

static void unlock_all(void)
{
    for (channel *ch = channels; ch; ch = ch->next)
        pthread_mutex_unlock(&ch->access.mutex);
    pthread_mutex_unlock(&list_lock);
}

/* The threads that held or awaited a channel do not exist in the child, and nor do the workers. */
static void detach_in_child(void)
{
    unlock_all();
    for (channel *ch = channels; ch; ch = ch->next) {
        if (ch->access.taken)
            ch->link = (worker_link){0}; /* It may be half changed, so it is not even freed. */
        fifo_lock_init(&ch->access);
        ch->generation += ch->settings->isolated;
        ch->process = 0;
        ch->sharing = (sharing_user){0};
    }
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_all, unlock_all, detach_in_child);
}

/* ---- Calls, by the holder of `access` -------------------------------------------------------- */

static void lose_slices(channel *ch, bool by_guest)
{
    if (ch->process)
        ch->was_ended_by_guest = by_guest;
    ch->generation++;
    ch->process = 0;
    if (ch->link.worker)
        worker_end(ch->link.worker);
    sharing_let_go(&ch->sharing);
}

static void begin_exchange(channel *ch, const invocation *inv, bool may_grow)
{
    if (inv->op == INVOKE_OPEN)
        sharing_begin_open(&ch->sharing);
    else
        sharing_begin_call(&ch->sharing);
    ch->may_grow = may_grow;
    ch->epoch += may_grow;
}

/* DEPUTY_UNAVAILABLE may also mean that no worker could be started. */
static bool is_refusal(const channel *ch, deputy_status status)
{
    return status == DEPUTY_CRASHED || ((status == DEPUTY_UNAVAILABLE || status == DEPUTY_FAILED) &&
                                        worker_is_usable(ch->link.worker));
}

static deputy_status end_exchange(channel *ch, const invocation *inv, deputy_status status)
{
    ch->epoch += ch->may_grow;
    ch->runs += inv->op == INVOKE_RUN;
    ch->mapped_bytes = ch->link.mapped_bytes;
    ch->mapped_count = ch->link.mapped_count;
    if (inv->op == INVOKE_OPEN)
        sharing_end_open(&ch->sharing, status == DEPUTY_OK ? inv->result : NULL,
                         is_refusal(ch, status));
    else
        sharing_end_call(&ch->sharing, inv->op == INVOKE_RUN, status);
    /* A backend that passes on such a status, from a process of its own, is in doubt too. */
    if (backend_lost_worker(status) || !worker_is_usable(ch->link.worker))
        lose_slices(ch, inv->is_guest);
    else
        ch->process = worker_process(ch->link.worker);
    return status;
}

static deputy_status send_to_worker(channel *ch, invocation *inv, bool may_grow,
                                    const deadline *until)
{
    begin_exchange(ch, inv, may_grow);
    return end_exchange(ch, inv, worker_link_perform(&ch->link, inv, until));
}

static invocation opening(const channel *ch, deputy_capabilities *out)
{
    return (invocation){
        .op = INVOKE_OPEN, .settings = ch->settings, .result = out, .result_bytes = sizeof *out};
}

/* What was planned and stored for one driver must not go to another. */
static deputy_status replace_worker(channel *ch, const deadline *until)
{
    lose_slices(ch, false);
    pthread_mutex_lock(&ch->access.mutex);
    ch->growth = (growth){0};
    pthread_mutex_unlock(&ch->access.mutex);
    ch->runs = 0;
    deputy_capabilities now;
    const deputy_capabilities *was = &ch->capabilities;
    invocation inv = opening(ch, &now);
    deputy_status status = send_to_worker(ch, &inv, true, until);
    if (status == DEPUTY_OK)
        status = invocation_check(&inv);
    if (status == DEPUTY_OK &&
        (strcmp(now.device, was->device) != 0 || strcmp(now.version, was->version) != 0 ||
         now.mode_count != was->mode_count))
        status = fail(DEPUTY_UNAVAILABLE, "the device was %s (%s), and is now %s (%s)", was->device,
                      was->version, now.device, now.version);
    if (status == DEPUTY_OK)
        return status;
    lose_slices(ch, false);
    /* The call that needed the worker has not begun, so its slice is not to blame. */
    return status == DEPUTY_CANCELLED || status_is_shortage(status) ? status : DEPUTY_UNAVAILABLE;
}

static bool makes_slice(operation op)
{
    return op == INVOKE_COMPILE || op == INVOKE_LOAD;
}

/* Says whether this is one of the slice's first runs, in which its worker may grow. */
static bool count_cold_run(channel_slice *slice)
{
    bool is_cold = slice->runs < WARM_RUNS;
    slice->runs += is_cold;
    return is_cold;
}

static deputy_status check_not_lost(const channel *ch, const channel_slice *slice)
{
    if (slice->generation == ch->generation)
        return DEPUTY_OK;
    return fail(DEPUTY_RESET, "the compiled slice was lost when %s",
                ch->settings->isolated ? "its worker ended" : "the device was reset");
}

static deputy_status perform_isolated(channel *ch, invocation *inv, channel_slice *slice,
                                      timeout limit)
{
    if (limit.cancelled && *limit.cancelled)
        return fail(DEPUTY_CANCELLED, "cancelled");
    bool needs_worker = inv->op != INVOKE_OPEN && (!slice || makes_slice(inv->op));
    /* A worker that died while idle must not get the next slice the blame. */
    if (needs_worker && (!worker_is_usable(ch->link.worker) || worker_has_died(ch->link.worker))) {
        /* The call's limit may be short, and is not for starting a process. */
        deadline restart = worker_deadline(
            (timeout){limit.ns > RESTART_NS ? limit.ns : RESTART_NS, limit.cancelled, limit.guard});
        TRY(replace_worker(ch, &restart));
    }
    deadline until = worker_deadline(limit);
    bool may_grow =
        slice && inv->op == INVOKE_RUN ? count_cold_run(slice) : inv->op != INVOKE_SENSE;
    return send_to_worker(ch, inv, may_grow, &until);
}

static deputy_status perform(channel *ch, invocation *inv, channel_slice *slice, timeout limit)
{
    bool isolated = ch->settings->isolated;
    if (slice && !makes_slice(inv->op))
        TRY(check_not_lost(ch, slice));
    deputy_status status =
        isolated ? perform_isolated(ch, inv, slice, limit) : invocation_perform(&ch->local, inv);
    if (status == DEPUTY_RESET && !isolated)
        ch->generation++;
    if (slice && makes_slice(inv->op))
        slice->generation = ch->generation;
    return status == DEPUTY_OK ? invocation_check(inv) : status;
}

static void free_slice(channel *ch, channel_slice *slice)
{
    invocation inv = {.op = INVOKE_RELEASE, .compiled = slice->handle};
    deadline until = worker_deadline((timeout){.ns = RELEASE_NS});
    deputy_status status = DEPUTY_OK;
    if (ch->settings->isolated && slice->generation == ch->generation)
        status = send_to_worker(ch, &inv, true, &until);
    else if (!ch->settings->isolated && slice->fork_count == system_fork_count())
        status = invocation_perform(&ch->local, &inv); /* Freeing an inherited slice can hang. */
    if (status != DEPUTY_OK)
        log_line(DEPUTY_LOG_INFO, "%s: %s", ch->settings->spec->name, status_message());
    graph_release(slice->graph);
    free(slice);
}

static void do_chores(channel *ch, channel_slice *released, bool must_restart)
{
    char message[MESSAGE_SIZE];
    memcpy(message, status_message(), sizeof message);
    if (must_restart)
        lose_slices(ch, false);
    while (released) {
        channel_slice *next = released->next;
        free_slice(ch, released);
        released = next;
    }
    status_set_message("%s", message);
}

/* ---- Taking and giving up `access` ----------------------------------------------------------- */

/* Does the chores that other threads have left, and then gives up `access` and its mutex. */
static void leave_and_unlock(channel *ch)
{
    while (ch->released || ch->must_restart) {
        channel_slice *released = ch->released;
        bool must_restart = ch->must_restart;
        ch->released = NULL;
        ch->must_restart = false;
        pthread_mutex_unlock(&ch->access.mutex);
        do_chores(ch, released, must_restart);
        pthread_mutex_lock(&ch->access.mutex);
    }
    fifo_lock_give(&ch->access);
    pthread_mutex_unlock(&ch->access.mutex);
}

static fifo_lock_request access_for(const channel *ch, const invocation *inv, timeout limit)
{
    bool isolated = ch->settings->isolated;
    bool serves = inv->op == INVOKE_RUN && !inv->is_guest;
    bool quick = inv->op == INVOKE_RUN || inv->op == INVOKE_SENSE || inv->op == INVOKE_SHAPES;
    return (fifo_lock_request){
        .slow_after_ns = serves ? NEVER : (quick ? BRIEF_NS : 0),
        /* The standby has nothing to fall back on. */
        .impatient = isolated && serves && !inv->is_patient,
        .yields = inv->is_guest,
        .cancelled = isolated ? limit.cancelled : NULL,
    };
}

static deputy_status enter(channel *ch, const invocation *inv, timeout limit)
{
    pthread_mutex_lock(&ch->access.mutex);
    deputy_status status = fifo_lock_take(&ch->access, access_for(ch, inv, limit));
    pthread_mutex_unlock(&ch->access.mutex);
    if (status != DEPUTY_OK)
        return fail(status, "%s", status == DEPUTY_BUSY ? "busy with a slow call" : "cancelled");
    return DEPUTY_OK;
}

static deputy_status leave(channel *ch, deputy_status status)
{
    pthread_mutex_lock(&ch->access.mutex);
    leave_and_unlock(ch);
    return status;
}

deputy_status channel_invoke(channel *ch, invocation *inv, channel_slice *slice, timeout limit)
{
    inv->compiled = slice ? slice->handle : NULL;
    if (inv->op == INVOKE_RUN && !ch->settings->isolated &&
        (ch->capabilities.features & DEPUTY_REENTRANT))
        return perform(ch, inv, slice, limit);
    TRY(enter(ch, inv, limit));
    return leave(ch, perform(ch, inv, slice, limit));
}

static deputy_status submit(channel *ch, invocation *inv, channel_slice *slice, timeout limit)
{
    TRY(check_not_lost(ch, slice));
    if (limit.cancelled && *limit.cancelled)
        return fail(DEPUTY_CANCELLED, "cancelled");
    inv->compiled = slice->handle;
    ch->run_ends = worker_deadline(limit);
    begin_exchange(ch, inv, count_cold_run(slice));
    deputy_status status = worker_link_submit(&ch->link, inv, &ch->run_ends);
    return status == DEPUTY_OK ? status : end_exchange(ch, inv, status);
}

deputy_status channel_submit(channel *ch, invocation *inv, channel_slice *slice, timeout limit)
{
    assert(inv->op == INVOKE_RUN && ch->settings->isolated);
    TRY(enter(ch, inv, limit));
    deputy_status status = submit(ch, inv, slice, limit);
    return status == DEPUTY_OK ? status : leave(ch, status);
}

deputy_status channel_wait(channel *ch, invocation *inv)
{
    deputy_status status = end_exchange(ch, inv, worker_link_wait(&ch->link, inv, &ch->run_ends));
    return leave(ch, status == DEPUTY_OK ? invocation_check(inv) : status);
}

/* Waits for runs, so that none of them is left with a chore, but not for a slow call. */
static void leave_chore(channel *ch, channel_slice *released, bool must_restart)
{
    pthread_mutex_lock(&ch->access.mutex);
    fifo_lock_request wanted = {.slow_after_ns = BRIEF_NS, .impatient = true};
    bool ours = fifo_lock_take(&ch->access, wanted) == DEPUTY_OK;
    ch->must_restart = ch->must_restart || must_restart;
    if (released) {
        released->next = ch->released;
        ch->released = released;
    }
    if (ours)
        leave_and_unlock(ch);
    else
        pthread_mutex_unlock(&ch->access.mutex);
}

/* ---- Slices ---------------------------------------------------------------------------------- */

deputy_status channel_make_slice(channel *ch, invocation *inv, timeout limit, channel_slice **out)
{
    *out = NULL;
    channel_slice *slice = calloc(1, sizeof *slice);
    if (!slice)
        return fail_memory();
    deputy_status status = channel_invoke(ch, inv, slice, limit);
    if (status != DEPUTY_OK) {
        free(slice);
        return status;
    }
    slice->handle = inv->compiled;
    slice->fork_count = system_fork_count();
    slice->graph = ch->settings->isolated ? NULL : graph_retain(inv->slice.graph);
    *out = slice;
    return DEPUTY_OK;
}

bool channel_holds(const channel *ch, const channel_slice *slice)
{
    return !ch->must_restart && slice->generation == ch->generation &&
           slice->fork_count == system_fork_count();
}

bool channel_was_ended_by_guest(const channel *ch)
{
    return ch->was_ended_by_guest;
}

void channel_release_slice(channel *ch, channel_slice *slice)
{
    leave_chore(ch, slice, false);
}

/* ---- The channel's life ---------------------------------------------------------------------- */

deputy_status channel_open(const backend_settings *settings, sharing *device, timeout limit,
                           channel **out)
{
    *out = NULL;
    channel *ch = calloc(1, sizeof *ch);
    if (!ch)
        return fail_memory();
    ch->settings = settings;
    ch->sharing = (sharing_user){.device = device, .name = settings->spec->name};
    ch->fork_count = system_fork_count();
    fifo_lock_init(&ch->access);
    pthread_mutex_lock(&list_lock);
    ch->next = channels;
    channels = ch;
    pthread_mutex_unlock(&list_lock);
    invocation inv = opening(ch, &ch->capabilities);
    deputy_status status = channel_invoke(ch, &inv, NULL, limit);
    if (status == DEPUTY_OK)
        *out = ch;
    else
        channel_close(ch);
    return status;
}

void channel_close(channel *ch)
{
    if (!ch)
        return;
    pthread_mutex_lock(&list_lock);
    channel **link = &channels;
    while (*link != ch)
        link = &(*link)->next;
    *link = ch->next;
    pthread_mutex_unlock(&list_lock);

    char message[MESSAGE_SIZE]; /* The caller may be cleaning up after a failure. */
    memcpy(message, status_message(), sizeof message);
    invocation inv = {.op = INVOKE_CLOSE};
    deadline until = worker_deadline((timeout){.ns = CLOSE_NS});
    deputy_status status = DEPUTY_OK;
    if (worker_is_usable(ch->link.worker))
        status = worker_link_perform(&ch->link, &inv, &until);
    else if (ch->fork_count == system_fork_count()) /* Closing an inherited engine can hang. */
        status = invocation_perform(&ch->local, &inv);
    if (status != DEPUTY_OK)
        log_line(DEPUTY_LOG_INFO, "%s: %s", ch->settings->spec->name, status_message());
    worker_link_clear(&ch->link);
    sharing_let_go(&ch->sharing);
    fifo_lock_destroy(&ch->access);
    free(ch);
    status_set_message("%s", message);
}

const deputy_capabilities *channel_capabilities(const channel *ch)
{
    return &ch->capabilities;
}

void channel_restart(channel *ch)
{
    if (ch->settings->isolated)
        leave_chore(ch, NULL, true);
}

int channel_process(const channel *ch)
{
    return ch->process;
}

size_t channel_memory_bytes(channel *ch)
{
    int process = ch->process;
    return process > 0 ? (size_t)system_process_usage(process).resident_bytes : 0;
}

deputy_status channel_check_growth(channel *ch)
{
    growth_sample sample = {.epoch = ch->epoch, .runs = ch->runs};
    int process = ch->process;
    pthread_mutex_lock(&ch->access.mutex);
    bool idle = sample.runs == ch->growth.runs && sample.epoch == ch->growth.epoch;
    pthread_mutex_unlock(&ch->access.mutex);
    if (process <= 0 || idle || sample.epoch % 2)
        return DEPUTY_OK;
    sample.usage = system_process_usage(process);
    sample.usage.resident_bytes -= sample.usage.file_bytes; /* Weights come and go. */
    sample.usage.descriptors -= (int64_t)ch->mapped_count;
    sample.mapped_bytes = (int64_t)ch->mapped_bytes;
    pthread_mutex_lock(&ch->access.mutex);
    deputy_status status =
        sample.epoch == ch->epoch ? growth_judge(&ch->growth, &sample) : DEPUTY_OK;
    if (status != DEPUTY_OK)
        ch->growth = (growth){0};
    pthread_mutex_unlock(&ch->access.mutex);
    if (status != DEPUTY_OK)
        channel_restart(ch);
    return status;
}
