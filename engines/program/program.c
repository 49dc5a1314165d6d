#include "program/program.h"

#include <private/exec.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FIRST_PASSED 3
#define MAX_PASSED 4
#define LOOK_MS 5

static bool is_replaced(const char *variable, const char *const *added)
{
    for (; added && *added; added++)
        if (strncmp(variable, *added, strcspn(*added, "=") + 1) == 0)
            return true;
    return false;
}

static char **make_environment(const char *const *added)
{
    /* A vendor's toolchain loads models too, and Deputy must not attach to those. */
    static const char *const withheld[] = {EXEC_INSTALL_VARIABLE "=", NULL};
    size_t count = 1;
    for (char **variable = environ; variable && *variable; variable++)
        count++;
    for (const char *const *variable = added; variable && *variable; variable++)
        count++;
    char **all = calloc(count, sizeof *all);
    size_t used = 0;
    for (char **variable = environ; all && variable && *variable; variable++)
        if (!is_replaced(*variable, added) && !is_replaced(*variable, withheld))
            all[used++] = *variable;
    for (; all && added && *added; added++)
        all[used++] = (char *)*added;
    return all;
}

/* `sources` become its stdout and stderr, and then its 3, 4... They are all higher than those. */
static int spawn(const program_settings *settings, const int *sources, pid_t *out)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    char **environment = make_environment(settings->environment);
    int error = environment
                    ? posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0)
                    : ENOMEM;
    for (int to = STDOUT_FILENO; to < FIRST_PASSED + settings->descriptor_count && !error; to++)
        error = posix_spawn_file_actions_adddup2(
            &actions, sources[to < FIRST_PASSED ? 0 : 1 + to - FIRST_PASSED], to);
    /* POSIX lets a missing program show only as exit status 127, as it does under qemu-user. */
    if (!error && strchr(settings->arguments[0], '/') && access(settings->arguments[0], X_OK) != 0)
        error = errno;
    if (!error)
        error = posix_spawnp(out, settings->arguments[0], &actions, &attributes,
                             (char *const *)settings->arguments, environment);
    free(environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

deputy_status program_start(const deputy_core *core, const program_settings *settings, program *out)
{
    const char *path = settings->arguments[0];
    *out = (program){.core = core};
    snprintf(out->name, sizeof out->name, "%s", strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
    int output[2];
    if (settings->descriptor_count > MAX_PASSED || pipe2(output, O_CLOEXEC) != 0)
        return core->fail(DEPUTY_NO_MEMORY, "cannot start %s: out of descriptors", path);
    int sources[1 + MAX_PASSED] = {0};
    int error = 0;
    for (int i = 0; i <= settings->descriptor_count; i++) {
        sources[i] = fcntl(i ? settings->descriptors[i - 1] : output[1], F_DUPFD_CLOEXEC,
                           FIRST_PASSED + MAX_PASSED);
        error = sources[i] < 0 ? errno : error;
    }
    pid_t process = 0;
    error = error ? error : spawn(settings, sources, &process);
    for (int i = 0; i <= settings->descriptor_count; i++)
        if (sources[i] >= 0)
            close(sources[i]);
    close(output[1]);
    if (error) {
        close(output[0]);
        return core->fail(DEPUTY_UNAVAILABLE, "cannot start %s: %s", path, strerror(error));
    }
    out->process = process;
    out->output = output[0];
    return DEPUTY_OK;
}

static void keep_tail(program *p, const char *line)
{
    char joined[2 * sizeof p->tail];
    int length = snprintf(joined, sizeof joined, "%s%s%.*s", p->tail, p->tail[0] ? " | " : "",
                          (int)sizeof p->tail / 2, line);
    const char *start = joined;
    while (joined + length - start >= (ptrdiff_t)sizeof p->tail && strstr(start, " | "))
        start = strstr(start, " | ") + strlen(" | ");
    snprintf(p->tail, sizeof p->tail, "%s", start);
}

/* Waits for `descriptor` or for output. True if the first can be read. */
static bool take_output(program *p, int descriptor, int wait_ms, bool *out_printed)
{
    struct pollfd watched[] = {{descriptor, POLLIN, 0}, {p->output, POLLIN, 0}};
    poll(watched, 2, wait_ms);
    char text[16384];
    ssize_t length = watched[1].revents ? read(p->output, text, sizeof text - 1) : -1;
    if (length == 0) {
        close(p->output);
        p->output = -1;
    }
    text[length > 0 ? length : 0] = '\0';
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        line += strspn(line, " \t");
        if (line[0]) {
            p->core->log(DEPUTY_LOG_DEBUG, "%s printed: %s", p->name, line);
            keep_tail(p, line);
        }
    }
    *out_printed = length > 0;
    return watched[0].revents != 0;
}

void program_await(program *p, int descriptor)
{
    for (bool printed = false; !take_output(p, descriptor, -1, &printed);)
        continue;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

deputy_status program_finish(program *p, int timeout_ms)
{
    if (!p->process)
        return DEPUTY_OK;
    int status = 0; /* Stays so if the application ignores its children. */
    bool printed = false;
    bool is_late = false;
    for (int64_t start = now_ms(); waitpid(p->process, &status, WNOHANG) == 0;) {
        is_late = timeout_ms >= 0 && now_ms() - start > timeout_ms;
        if (is_late)
            kill(p->process, SIGKILL);
        take_output(p, -1, LOOK_MS, &printed);
    }
    printed = true;
    for (int round = 0; round < 64 && printed; round++)
        take_output(p, -1, 0, &printed);
    if (p->output >= 0)
        close(p->output);
    p->process = 0;
    bool killed = WIFSIGNALED(status);
    int number = killed && !is_late ? WTERMSIG(status) : 0;
    bool from_outside = number == SIGKILL || number == SIGTERM || number == SIGXFSZ;
    deputy_status failure = from_outside ? DEPUTY_NO_MEMORY : DEPUTY_FAILED;
    return p->core->fail(status ? failure : DEPUTY_OK, "%s %s %d%s%s", p->name,
                         killed ? "died of signal" : "exited with status",
                         killed ? WTERMSIG(status) : WEXITSTATUS(status),
                         p->tail[0] ? "; it last printed: " : "", p->tail);
}

void program_find_python(const deputy_core *core, char *out, size_t size)
{
    /* Both are ENVIRONMENT/lib/pythonX.Y/site-packages: a build tree's link, and a wheel's home. */
    static const char *const places[] = {"packages/../../..", "../../../npu_deputy/../../../.."};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char path[PATH_MAX];
        char environment[PATH_MAX];
        if (core->installed_path(places[i], path, sizeof path) != DEPUTY_OK ||
            !realpath(path, environment))
            continue;
        snprintf(out, size, "%s/bin/python3", environment);
        if (access(out, X_OK) == 0)
            return;
    }
    snprintf(out, size, "python3");
}

deputy_status program_write_file(const deputy_core *core, const char *suffix, const void *data,
                                 size_t bytes, char *out_path, size_t size)
{
    const char *folder = NULL;
    deputy_status status = core->scratch_folder(&folder);
    if (status != DEPUTY_OK)
        return status;
    snprintf(out_path, size, "%s/slice-XXXXXX%s", folder, suffix);
    int descriptor = mkostemps(out_path, (int)strlen(suffix), O_CLOEXEC);
    int error = descriptor < 0 ? errno : 0;
    for (size_t done = 0; done < bytes && !error;) {
        ssize_t written = write(descriptor, (const char *)data + done, bytes - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            error = errno;
    }
    if (descriptor >= 0)
        close(descriptor);
    if (!error)
        return DEPUTY_OK;
    unlink(out_path);
    return core->fail(DEPUTY_FAILED, "cannot write %s: %s", out_path, strerror(error));
}

deputy_status program_read_file(const deputy_core *core, const char *path, void **out_data,
                                size_t *out_bytes)
{
    *out_data = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return core->fail(DEPUTY_FAILED, "cannot read %s: %s", path, strerror(errno));
    struct stat about;
    *out_bytes = fstat(fileno(file), &about) == 0 ? (size_t)about.st_size : 0;
    void *data = aligned_alloc(64, (*out_bytes + 64) & ~(size_t)63);
    bool whole = data && *out_bytes && fread(data, 1, *out_bytes, file) == *out_bytes;
    fclose(file);
    if (!whole) {
        free(data);
        return core->fail(DEPUTY_FAILED, "%s is empty, or cannot be read", path);
    }
    *out_data = data;
    return DEPUTY_OK;
}
