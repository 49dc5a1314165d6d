#include "os/spawn.h"

#include "os/anchor.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

static int spawn_with(const spawn_request *r, const posix_spawn_file_actions_t *actions,
                      char **environment, pid_t *out)
{
    posix_spawnattr_t attributes;
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    /* Bionic's child gives up if it is asked to reset either of these two. */
    sigfillset(&signals);
    sigdelset(&signals, SIGKILL);
    sigdelset(&signals, SIGSTOP);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    /* Without USEVFORK Bionic forks, and the fork handlers would wait for the caller's locks. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_USEVFORK);
    char *arguments[] = {(char *)r->program, (char *)r->argument, NULL};
    error = posix_spawn(out, r->program, actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int arrange_descriptors(const spawn_request *r, posix_spawn_file_actions_t *actions)
{
    int error = 0;
    for (int standard = 0; standard <= STDERR_FILENO && !error; standard++)
        error = standard == STDIN_FILENO || r->output < 0
                    ? posix_spawn_file_actions_addopen(actions, standard, "/dev/null", O_RDWR, 0)
                    : posix_spawn_file_actions_adddup2(actions, r->output, standard);
    return error ? error : posix_spawn_file_actions_adddup2(actions, r->passed, r->passed_as);
}

deputy_status spawn_program(const spawn_request *r, pid_t *out)
{
    /* This names the usual causes, which an exit status would not. */
    if (access(r->program, X_OK) != 0)
        return fail_errno("%s", r->program);
    pool p = {0};
    char **environment = anchor_environment(&p, platform_worker_environment(&p, r->program));
    posix_spawn_file_actions_t actions;
    int error = environment ? posix_spawn_file_actions_init(&actions) : ENOMEM;
    if (!error) {
        error = arrange_descriptors(r, &actions);
        error = error ? error : spawn_with(r, &actions, environment, out);
        posix_spawn_file_actions_destroy(&actions);
    }
    pool_free(&p);
    errno = error;
    return error ? fail_errno("%s", r->program) : DEPUTY_OK;
}
