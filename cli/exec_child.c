#include "exec_child.h"

#include "terminal.h"

#include "os/system_ipc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 }; /* As in a shell. */
enum { WITNESS_SOCKET = STDERR_FILENO + 1 };

/* A service manager signals one process after another, so the witness waits this long for its own.
 */
#define WITNESS_PATIENCE_NS 20000000

/* All but those of job control, which must stop this process too. */
static sigset_t signals_to_pass_on(void)
{
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t all;
    sigfillset(&all);
    for (size_t i = 0; i < COUNT_OF(left_alone); i++)
        sigdelset(&all, left_alone[i]);
    return all;
}

/* ---- The witness ---- */

/* Ctrl-C, or a signal to the process group, reaches the program by itself, and must not be passed
 * on as well. Nothing in a signal says how it was addressed, so an idle member of the group is
 * asked whether it got the same one. It drops its name, so that a search for this command misses
 * it. */
static _Noreturn void bear_witness(int socket, char **words)
{
    system_name_process("signal-witness");
    while (words[1])
        words++;
    memset(program_invocation_name, 0, (size_t)(strchr(*words, '\0') - program_invocation_name));
    dup2(socket, WITNESS_SOCKET);
    system_close_from(WITNESS_SOCKET + 1);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        close(standard);
    for (int number; read(WITNESS_SOCKET, &number, sizeof number) == sizeof number;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        bool has_come = sigtimedwait(&one, NULL, &(struct timespec){0, WITNESS_PATIENCE_NS}) > 0;
        send(WITNESS_SOCKET, &has_come, sizeof has_come, 0);
    }
    _exit(EXIT_SUCCESS);
}

/* Leaves the socket to the witness at WITNESS_SOCKET, and closes the program's descriptors, so that
 * a pipe ends when the program closes it. Without a witness, every signal is passed on. */
static pid_t start_witness(char **words)
{
    system_close_from(WITNESS_SOCKET);
    int ends[2] = {-1, -1};
    pid_t witness = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
    if (witness == 0)
        bear_witness(ends[1], words);
    close(ends[1]);
    dup2(ends[0], WITNESS_SOCKET);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    return witness;
}

static bool witness_got(int number)
{
    bool has_come = false;
    return send(WITNESS_SOCKET, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
           read(WITNESS_SOCKET, &has_come, sizeof has_come) == sizeof has_come && has_come;
}

/* ---- The program ---- */

static _Noreturn void become_program(char **words, pid_t parent, const sigset_t *mask)
{
    system_die_with_parent();
    if (getppid() != parent)
        _exit(EXIT_CANNOT_RUN);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(words[0], words);
    int error = errno;
    dprintf(STDERR_FILENO, "deputy: cannot run %s: %s\n", SAFE(words[0]), strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int wait_for(pid_t program, const sigset_t *watched)
{
    int status = 0;
    while (waitpid(program, &status, WNOHANG) == 0) {
        siginfo_t about;
        int number = sigwaitinfo(watched, &about);
        if (number <= 0 || number == SIGCHLD)
            continue;
        bool has_reached_it = witness_got(number) && getpgid(program) == getpgrp();
        if (!has_reached_it && about.si_pid != program) /* It means its parent, not itself. */
            kill(program, number);
    }
    return status;
}

deputy_status exec_child_run(char **words, int *out_status)
{
    sigset_t watched = signals_to_pass_on(), mask;
    sigprocmask(SIG_BLOCK, &watched, &mask);
    /* If it were ignored, the program's status would be lost. */
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
    pid_t self = getpid(), program = fork();
    if (program < 0)
        return fail_errno("cannot start %s", words[0]);
    if (program == 0) {
        signal(SIGCHLD, on_child);
        become_program(words, self, &mask);
    }
    pid_t witness = start_witness(words);
    *out_status = wait_for(program, &watched);
    system_close_from(WITNESS_SOCKET);
    if (witness > 0 && kill(witness, SIGKILL) == 0)
        waitpid(witness, NULL, 0);
    return DEPUTY_OK;
}

void exec_child_imitate(int status)
{
    if (!WIFSIGNALED(status))
        _exit(WEXITSTATUS(status));
    int number = WTERMSIG(status);
    system_forbid_core_dumps(); /* The program has left its own. */
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(number);
    _exit(128 + number); /* A container's first process does not die of its own signals. */
}
