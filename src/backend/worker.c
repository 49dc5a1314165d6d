#include "backend/worker.h"

#include "backend/keeping.h"
#include "base/clock.h"
#include "base/text.h"
#include "journal/log.h"
#include "os/paths.h"
#include "os/platform.h"
#include "os/spawn.h"
#include "os/system_ipc.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CANCEL_CHECK_NS (5 * MILLISECOND)
#define GUARD_CHECK_NS (8 * MILLISECOND)
#define KEEPER_TIMEOUT_NS (2 * SECOND)

struct worker {
    const char *name;
    mailbox *box;
    int socket, event_fd;
    keeping keeping;
    pid_t keeper;          /* Or the worker, if it has none. 0 once it has been reaped. */
    int keeper_handle;     /* Guards against the number's reuse after someone else has reaped it. */
    int wait_status;       /* The keeper's, or -1. */
    pid_t checked_process; /* The worker proper: 0 until it is checked, and -1 if that failed. */
    unsigned asked, log_read, chatter_read;
    char scratch[SCRATCH_PATH_SIZE];
    atomic_bool ended;
    bool abandoned; /* Destroyed, but stuck in the kernel: it is listed until it can be reaped. */
    worker *next;
};

/* Held while descriptors are made or closed, so that a fork finds them all in the list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static worker *workers;

static void lock_list(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&lock);
}

static void let_go(worker *w)
{
    system_close(&w->socket);
    system_close(&w->event_fd);
    system_close(&w->keeper_handle);
    keeping_close(&w->keeping);
    system_unmap(w->box, sizeof *w->box);
    w->box = NULL;
    w->keeper = 0;
    w->ended = true;
}

static void let_go_in_child(void)
{
    for (worker *w = workers; w; w = w->next)
        let_go(w);
    unlock_list();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_list, unlock_list, let_go_in_child);
}

/* ---- Waiting --------------------------------------------------------------------------------- */

deadline worker_deadline(timeout limit)
{
    int64_t now = clock_now();
    return (deadline){limit.ns > NEVER - now ? NEVER : now + limit.ns, limit};
}

/* Waits for the eventfd, or until `at`. True if both of the worker's processes have gone. */
static bool await(const worker *w, int64_t at)
{
    struct pollfd watched[] = {{.fd = w->event_fd, .events = POLLIN},
                               {.fd = w->socket},
                               {.fd = w->keeping.chatter, .events = POLLIN}};
    int64_t left = at == NEVER ? 3600 * SECOND : at - clock_now();
    struct timespec wait = {left > 0 ? left / SECOND : 0, left > 0 ? left % SECOND : 0};
    if (ppoll(watched, COUNT_OF(watched), &wait, NULL) < 0 && errno != EINTR)
        clock_sleep(100 * MICROSECOND);
    if (watched[0].revents)
        system_clear_eventfd(w->event_fd);
    if (watched[2].revents)
        keeping_take_chatter(&w->keeping, &w->box->chatter);
    return watched[1].revents != 0;
}

static void relay_text(worker *w, bool to_the_end)
{
    char line[MESSAGE_SIZE];
    /* The counts bound the work, whatever the worker does to its rings meanwhile. */
    for (int i = 0;
         i < 256 && protocol_ring_read_line(&w->box->log, &w->log_read, false, line, sizeof line);
         i++)
        if (line[0] > '0' && line[0] <= '0' + DEPUTY_LOG_DEBUG)
            log_line((deputy_log_level)(line[0] - '0'), "%s", line + 1);
    for (int i = 0;
         i < 256 && log_level() >= DEPUTY_LOG_DEBUG &&
         protocol_ring_read_line(&w->box->chatter, &w->chatter_read, to_the_end, line, sizeof line);
         i++)
        log_line(DEPUTY_LOG_DEBUG, "%s printed: %s", w->name, line);
}

/* ---- Ending ---------------------------------------------------------------------------------- */

static void signal_keeper(const worker *w, int number)
{
    if (w->keeper && system_process_exists(w->keeper_handle))
        kill(w->keeper, number);
}

/* True once the keeper is gone, even if the application reaped it or ignores its children. */
static bool reap(worker *w, int how)
{
    if (w->keeper && (w->keeper_handle < 0 || system_process_exists(w->keeper_handle))) {
        pid_t reaped = 0;
        do
            reaped = waitpid(w->keeper, &w->wait_status, how);
        while (reaped < 0 && errno == EINTR);
        if (reaped == 0)
            return false;
    }
    w->keeper = 0;
    return true;
}

/* Waits for the socket to close, or with `until_silenced` for the keeper's word. */
static bool await_end(worker *w, bool until_silenced)
{
    int64_t at = clock_now() + KEEPER_TIMEOUT_NS;
    do {
        if (until_silenced && w->box->silenced)
            return true;
        if (await(w, at))
            return reap(w, 0);
    } while (clock_now() < at);
    return false;
}

static void end_through_keeper(worker *w)
{
    shutdown(w->socket, SHUT_WR);
    signal_keeper(w, SIGCONT);
    if (!await_end(w, true)) {
        signal_keeper(w, SIGKILL); /* The kernel then kills the worker's group. */
        await_end(w, false);
    }
}

static void end_directly(worker *w)
{
    if (w->keeper && system_process_exists(w->keeper_handle))
        kill(-w->keeper, SIGKILL);
    signal_keeper(w, SIGKILL); /* The worker may have left its group. */
    system_close(&w->keeping.lifeline);
    int64_t at = clock_now() + WORKER_DYING_NS;
    bool is_gone = false;
    while (!(is_gone = await(w, at)) && clock_now() < at)
        continue;
    if (is_gone)
        reap(w, 0);
    keeping_take_chatter(&w->keeping, &w->box->chatter);
}

void worker_end(worker *w)
{
    if (w->ended)
        return;
    w->ended = true;
    if (platform.has_keepers)
        end_through_keeper(w);
    else
        end_directly(w);
    if (!w->box->silenced)
        scratch_remove(w->scratch); /* No keeper has. */
    relay_text(w, true);
}

static void free_abandoned(void)
{
    for (worker **link = &workers; *link;) {
        worker *w = *link;
        if (w->abandoned && reap(w, WNOHANG)) {
            *link = w->next;
            let_go(w);
            free(w);
        } else {
            link = &w->next;
        }
    }
}

void worker_destroy(worker *w)
{
    if (!w)
        return;
    if (w->keeper) {
        worker_end(w);
        await_end(w, false);
    }
    if (w->box)
        scratch_remove(w->scratch);
    lock_list();
    w->abandoned = true;
    free_abandoned();
    unlock_list();
}

/* ---- Starting -------------------------------------------------------------------------------- */

static deputy_status make_mailbox(worker *w, bool yielding)
{
    int memory = -1;
    TRY(system_create_memory("deputy-mailbox", sizeof *w->box, &memory));
    deputy_status status = system_seal_memory(memory, false);
    if (status == DEPUTY_OK)
        status = system_map(memory, 0, sizeof *w->box, true, (void **)&w->box);
    if (status == DEPUTY_OK && !protocol_send_descriptor(w->socket, memory))
        status = fail_errno("cannot send a descriptor");
    close(memory);
    TRY(status);
    scratch_choose(w->scratch);
    memcpy(w->box->scratch, w->scratch, sizeof w->scratch);
    w->box->yielding = yielding;
    w->box->wait_status = -1;
    TRY(system_create_eventfd(&w->event_fd));
    return protocol_send_descriptor(w->socket, w->event_fd)
               ? DEPUTY_OK
               : fail_errno("cannot send a descriptor");
}

static deputy_status spawn(worker *w, int far_end)
{
    char program[PATH_MAX];
    TRY(paths_installed(WORKER_PROGRAM, program, sizeof program));
    if (!platform.has_keepers)
        TRY(keeping_open(&w->keeping, w->socket));
    /* The loader's complaints come before a keeper can catch them, and are then dropped. */
    spawn_request wanted = {program, WORKER_PROTOCOL, far_end, WORKER_SOCKET,
                            w->keeping.chatter_in};
    pid_t child = 0;
    TRY(spawn_program(&wanted, &child));
    w->keeper = child;
    w->keeper_handle = system_process_handle(child);
    return DEPUTY_OK;
}

static deputy_status check_count_locked(void)
{
    unsigned count = 0;
    for (const worker *w = workers; w; w = w->next)
        count += !w->ended && !w->abandoned;
    if (count <= platform.most_workers)
        return DEPUTY_OK;
    return fail(DEPUTY_NO_MEMORY,
                "%u are running, which is all that an application should have on this platform; "
                "name fewer backends, or give the models the same options so that they share",
                platform.most_workers);
}

static deputy_status connect_and_spawn(worker *w, bool yielding)
{
    TRY(check_count_locked());
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno("cannot make a socket");
    w->socket = system_move_descriptor(ends[0], WORKER_SOCKET);
    int far_end = system_move_descriptor(ends[1], WORKER_SOCKET + 1);
    deputy_status status = w->socket < 0 || far_end < 0 ? fail_errno("cannot make a socket")
                                                        : make_mailbox(w, yielding);
    if (status == DEPUTY_OK)
        status = spawn(w, far_end);
    system_close(&far_end);
    return status;
}

deputy_status worker_start(const char *name, bool yielding, worker **out)
{
    *out = NULL;
    worker *w = malloc(sizeof *w);
    if (!w)
        return fail_memory();
    *w = (worker){.name = name,
                  .socket = -1,
                  .event_fd = -1,
                  .keeping = NOT_KEEPING,
                  .keeper_handle = -1,
                  .wait_status = -1};
    lock_list();
    w->next = workers;
    workers = w;
    deputy_status status = connect_and_spawn(w, yielding);
    unlock_list();
    if (status == DEPUTY_OK) {
        *out = w;
        return DEPUTY_OK;
    }
    worker_destroy(w);
    return fail(status == DEPUTY_NO_MEMORY ? status : DEPUTY_UNAVAILABLE,
                "cannot start a worker: %s; isolation=none runs backends without one",
                status_message());
}

/* ---- Asking ---------------------------------------------------------------------------------- */

/* These come from the kernel's OOM killer, from a limit on resources, or from another program. */
static bool comes_from_outside(int number)
{
    return number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGHUP ||
           number == SIGQUIT || number == SIGXFSZ || number == SIGXCPU;
}

/* Gives DEPUTY_CRASHED if the end was the backend's doing, and otherwise DEPUTY_KILLED. */
static deputy_status describe_end(const worker *w, char *out, size_t size)
{
    int status = w->box->wait_status != -1 ? w->box->wait_status : w->wait_status;
    int number = w->box->fatal_signal;
    if (!number && status != -1 && WIFSIGNALED(status))
        number = WTERMSIG(status);
    if (number > 0 && number < SIGRTMIN)
        text_format(out, size, "died of signal %d (%s)", number, strsignal(number));
    else if (status != -1 && WIFEXITED(status))
        text_format(out, size, "exited with status %d", WEXITSTATUS(status));
    else
        text_format(out, size, "ended");
    bool has_started = w->box->process != 0;
    bool left_no_trace = !number && status == -1;
    return !has_started || left_no_trace || w->box->was_short || comes_from_outside(number)
               ? DEPUTY_KILLED
               : DEPUTY_CRASHED;
}

static bool was_never_executed(const worker *w)
{
    return !w->box->process && w->wait_status != -1 && WIFEXITED(w->wait_status) &&
           WEXITSTATUS(w->wait_status) == SPAWN_FAILED_STATUS;
}

static deputy_status fail_crashed(worker *w, operation op)
{
    worker_end(w);
    char end[96];
    deputy_status status = describe_end(w, end, sizeof end);
    const char *activity = w->box->process ? invocation_activity(op) : "starting";
    char lines[3][240] = {"", "", ""};
    unsigned position = 0;
    for (int i = 0;
         i < 4096 && protocol_ring_read_line(&w->box->chatter, &position, true, lines[2], 240); i++)
        if (lines[2][0])
            memmove(lines[0], lines[1], 2 * sizeof lines[0]);
    if (!lines[1][0] && was_never_executed(w))
        return fail(DEPUTY_UNAVAILABLE,
                    "cannot start a worker: it %s, so the system could not execute or link it; "
                    "isolation=none runs backends without one",
                    end);
    if (!lines[1][0])
        return fail(status, "the worker %s while %s", end, activity);
    return fail(status, "the worker %s while %s; it last printed: %s%s%s", end, activity, lines[0],
                lines[0][0] ? " | " : "", lines[1]);
}

static deputy_status end_if_too_large(worker *w, const memory_guard *guard)
{
    deputy_status status = guard->check(guard);
    if (status != DEPUTY_OK)
        worker_end(w);
    return status;
}

static deputy_status await_reply(worker *w, operation op, const deadline *until)
{
    const atomic_bool *cancelled = until->limit.cancelled;
    const memory_guard *guard = until->limit.guard;
    bool is_guarded = guard && guard->is_armed;
    int64_t next_look = is_guarded ? clock_now() + GUARD_CHECK_NS : NEVER;
    /* An answer that is there counts, however late this thread comes to look. */
    for (bool gone = false; w->box->answered != w->asked;) {
        if (gone || w->box->fatal_signal || w->box->silenced)
            return fail_crashed(w, op);
        int64_t now = clock_now();
        if (cancelled && *cancelled) {
            worker_end(w);
            return fail(DEPUTY_CANCELLED, "cancelled while %s", invocation_activity(op));
        }
        if (now >= until->at) {
            worker_end(w);
            return fail(DEPUTY_TIMEOUT, "no answer in %.0f ms while %s",
                        (double)until->limit.ns / MILLISECOND, invocation_activity(op));
        }
        if (is_guarded && now >= next_look) {
            TRY(end_if_too_large(w, guard));
            next_look = now + GUARD_CHECK_NS;
        }
        bool look_again = (cancelled || is_guarded) && until->at - now > CANCEL_CHECK_NS;
        gone = await(w, look_again ? now + CANCEL_CHECK_NS : until->at);
    }
    return DEPUTY_OK;
}

/* The caller sleeps during a run, so the worker starts on the caller's core. That spares waking an
 * idle core, and the inputs are still in the cache. Only the worker is moved: the caller's thread
 * is the application's. While other runs are under way the scheduler knows better. */
static bool pull_to_this_core(worker *w)
{
    if (!w->checked_process) {
        pid_t claimed = w->box->process;
        bool is_ours = claimed > 0 &&
                       (platform.has_keepers ? system_parent_of(claimed) : claimed) == w->keeper;
        w->checked_process = is_ours ? claimed : -1;
    }
    return !w->box->silenced && system_pull_to_this_core(w->checked_process);
}

static atomic_uint runs_under_way;

static void post(worker *w, const request *question)
{
    bool pulled = question->op == INVOKE_RUN && runs_under_way++ == 0 && question->follows_caller &&
                  pull_to_this_core(w);
    mailbox *box = w->box;
    box->request = *question;
    box->request.log_level = log_level();
    box->request.follows_caller = pulled;
    box->asked = ++w->asked;
    system_wake_word(&box->asked);
}

deputy_status worker_submit(worker *w, const request *question, const int *descriptors)
{
    if (w->ended)
        return fail(DEPUTY_RESET, "the worker has been ended");
    for (uint32_t i = 0; i < question->descriptor_count; i++) {
        if (protocol_send_descriptor(w->socket, descriptors[i]))
            continue;
        if (errno == EPIPE || errno == ECONNRESET)
            return fail_crashed(w, question->op);
        deputy_status status = fail_errno("cannot send a descriptor");
        if (i > 0)
            worker_end(w); /* Those that were sent would be taken for the next request's. */
        return status;
    }
    post(w, question);
    return DEPUTY_OK;
}

deputy_status worker_wait(worker *w, operation op, const deadline *until, reply *out)
{
    deputy_status status = await_reply(w, op, until);
    runs_under_way -= op == INVOKE_RUN;
    TRY(status);
    const mailbox *box = w->box;
    *out = box->reply;
    relay_text(w, false);
    if (out->status != DEPUTY_OK)
        status_set_message("%.*s", MESSAGE_SIZE - 1, box->message);
    return invocation_status(op, out->status);
}

deputy_status worker_ask(worker *w, const request *question, const int *descriptors,
                         const deadline *until, reply *out)
{
    TRY(worker_submit(w, question, descriptors));
    return worker_wait(w, question->op, until, out);
}

bool worker_is_usable(const worker *w)
{
    return w && !w->ended;
}

bool worker_has_died(const worker *w)
{
    return worker_is_usable(w) && (w->box->silenced || await(w, 0));
}

int worker_process(const worker *w)
{
    return worker_is_usable(w) ? w->box->process : 0;
}
