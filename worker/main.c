/* deputy-worker starts as the keeper, which outlives the worker proper and tidies up after it.
 * src/backend/protocol.h has the whole picture. */
#include "serve.h"

#include "base/clock.h"
#include "os/platform.h"
#include "os/system_ipc.h"
#include "os/system_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define YIELDING_NICENESS 10

enum { READ_END, WRITE_END };

typedef struct keeper {
    mailbox *box;
    int event_fd;
    int chatter[2];
    pid_t worker;
    sigset_t awake; /* The signal mask while it waits. */
} keeper;

static volatile sig_atomic_t told_to_stop;

static void on_signal(int number)
{
    if (number != SIGCHLD)
        told_to_stop = 1;
}

/* Signals arrive only inside ppoll, so that none is missed. */
static void catch_signals(keeper *k)
{
    static const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&caught, numbers[i]);
    sigprocmask(SIG_BLOCK, &caught, &k->awake);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
}

static _Noreturn void work(const keeper *k)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (k->box->yielding && getpriority(PRIO_PROCESS, 0) < YIELDING_NICENESS)
        setpriority(PRIO_PROCESS, 0, YIELDING_NICENESS);
    system_volunteer_for_killing();
    k->box->process = getpid();
    serve_requests(k->box, k->event_fd);
}

static _Noreturn void become_worker(const keeper *k, const int lifeline[2])
{
    setpgid(0, 0);
    close(lifeline[WRITE_END]);
    system_die_with_parent();
    system_die_with_pipe(lifeline[READ_END]);
    dup2(k->chatter[WRITE_END], STDOUT_FILENO);
    dup2(k->chatter[WRITE_END], STDERR_FILENO);
    close(k->chatter[READ_END]);
    close(k->chatter[WRITE_END]);
    work(k);
}

/* The parent here is one of the application's threads, which may end long before the rest. */
static _Noreturn void work_without_keeper(const keeper *k)
{
    int lifeline = protocol_receive_descriptor(WORKER_SOCKET);
    if (lifeline < 0)
        _exit(1);
    system_die_with_pipe(lifeline);
    work(k);
}

static bool start_worker(keeper *k)
{
    int lifeline[2];
    if (pipe2(k->chatter, O_CLOEXEC) != 0 || pipe2(lifeline, O_CLOEXEC) != 0)
        return false;
    k->worker = fork();
    if (k->worker == 0)
        become_worker(k, lifeline);
    if (k->worker < 0)
        return false;
    setpgid(k->worker, k->worker);
    close(lifeline[READ_END]);
    fcntl(k->chatter[READ_END], F_SETFL, O_NONBLOCK);
    return true;
}

static void take_chatter(const keeper *k)
{
    char text[65536]; /* All that a pipe holds. */
    ssize_t length = read(k->chatter[READ_END], text, sizeof text);
    if (length > 0)
        protocol_ring_write(&k->box->chatter, text, (size_t)length);
}

/* Leaves the worker unreaped, so that its group's number cannot pass to another. */
static bool has_ended(const keeper *k)
{
    for (;;) {
        siginfo_t child = {0};
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid == 0)
            return false;
        if (child.si_pid == k->worker) {
            /* As wait() has it: an exit status in the second byte, and a signal in the first. */
            k->box->wait_status = child.si_status << (child.si_code == CLD_EXITED ? 8 : 0);
            return true;
        }
        waitpid(child.si_pid, NULL, 0); /* An orphan of the worker's. */
    }
}

static void watch(const keeper *k)
{
    struct pollfd watched[] = {{.fd = WORKER_SOCKET, .events = POLLRDHUP},
                               {.fd = k->chatter[READ_END], .events = POLLIN}};
    while (!watched[0].revents && !told_to_stop && !has_ended(k)) {
        ppoll(watched, COUNT_OF(watched), NULL, &k->awake);
        take_chatter(k);
    }
}

static void end_worker(const keeper *k)
{
    kill(-k->worker, SIGKILL);
    kill(k->worker, SIGKILL); /* The worker may have left its group. */
    int64_t until = clock_now() + WORKER_DYING_NS;
    for (int64_t left = WORKER_DYING_NS; left > 0 && !has_ended(k); left = until - clock_now())
        ppoll(NULL, 0, &(struct timespec){.tv_nsec = left}, &k->awake);
    take_chatter(k);
    k->box->silenced = 1;
    system_signal_eventfd(k->event_fd);
    waitpid(k->worker, NULL, 0);
    while (waitpid(-k->worker, NULL, 0) > 0)
        continue;
}

int main(int count, char **arguments)
{
    if (count != 2 || strcmp(arguments[1], WORKER_PROTOCOL) != 0) {
        fputs("deputy-worker " DEPUTY_VERSION " is started by the library of the same version, "
              "and not by hand.\n",
              stderr);
        return 2;
    }
    system_close_from(WORKER_SOCKET + 1);
    fcntl(WORKER_SOCKET, F_SETFD, FD_CLOEXEC);
    system_forbid_core_dumps();
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);

    keeper k = {0};
    int memory = protocol_receive_descriptor(WORKER_SOCKET);
    k.event_fd = protocol_receive_descriptor(WORKER_SOCKET);
    if (k.event_fd < 0 || system_map(memory, 0, sizeof *k.box, true, (void **)&k.box) != DEPUTY_OK)
        return 1;
    close(memory);
    char scratch[SCRATCH_PATH_SIZE]; /* A copy, which the worker cannot overwrite. */
    memcpy(scratch, k.box->scratch, sizeof scratch);
    scratch_assign(scratch);
    if (!platform.has_keepers)
        work_without_keeper(&k);
    system_adopt_orphans();
    if (!start_worker(&k)) {
        const char *problem = strerror(errno);
        protocol_ring_write(&k.box->chatter, problem, strlen(problem));
        return 1;
    }
    catch_signals(&k);
    system_name_process("deputy-keeper");
    watch(&k);
    end_worker(&k);
    scratch_remove(scratch);
    _exit(0);
}
