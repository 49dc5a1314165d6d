#include "os/system.h"

#include "base/hash.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* musl gives a thread 128 KB, which is too little for the tuner or an engine. */
#define LEAST_STACK_BYTES (2 << 20)

/* The kernel drops a SIGCHLD that nobody handles, unless the child's parent thread has blocked it.
 * It then wakes another thread, so a worker's end could cut short a write of the application's. */
static void block_signals(sigset_t *out_before)
{
    sigset_t all;
    struct sigaction on_child;
    sigfillset(&all);
    if (sigaction(SIGCHLD, NULL, &on_child) == 0 && on_child.sa_handler == SIG_DFL)
        sigdelset(&all, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &all, out_before);
}

deputy_status system_start_thread(pthread_t *out, const char *name, void *(*run)(void *),
                                  void *argument)
{
    sigset_t before;
    block_signals(&before);
    pthread_attr_t attributes;
    size_t stack_bytes = 0;
    pthread_attr_init(&attributes);
    if (pthread_attr_getstacksize(&attributes, &stack_bytes) == 0 &&
        stack_bytes < LEAST_STACK_BYTES)
        pthread_attr_setstacksize(&attributes, LEAST_STACK_BYTES);
    int error = pthread_create(out, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = error;
    deputy_status status = errno ? fail_errno("cannot start the thread %s", name) : DEPUTY_OK;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status == DEPUTY_OK)
        pthread_setname_np(*out, name);
    return status;
}

static atomic_uint fork_count;

static void count_fork(void)
{
    fork_count++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned system_fork_count(void)
{
    return atomic_load_explicit(&fork_count, memory_order_relaxed);
}

bool system_lock_is_free(pthread_mutex_t *lock)
{
    return pthread_mutex_trylock(lock) == 0 && pthread_mutex_unlock(lock) == 0;
}

bool system_write_quietly(int descriptor, const void *data, size_t bytes)
{
    sigset_t quiet;
    sigset_t before;
    sigemptyset(&quiet);
    sigaddset(&quiet, SIGPIPE);
    sigaddset(&quiet, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &quiet, &before);
    int error = 0;
    for (size_t done = 0; done < bytes && !error;) {
        ssize_t written = write(descriptor, (const char *)data + done, bytes - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            error = errno;
    }
    if (error == EPIPE || error == EFBIG)
        sigtimedwait(&quiet, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return !error;
}

double system_read_figure(const char *path, const char *key)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NAN;
    double figure = NAN;
    char line[256];
    while (isnan(figure) && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *end = NULL;
        long long whole = strtoll(line + strlen(key), &end, 10);
        figure = end > line + strlen(key) ? (double)whole : NAN;
    }
    fclose(file);
    return figure;
}

static char processor[160];

static bool starts_with(const char *line, const char *key)
{
    return strncmp(line, key, strlen(key)) == 0;
}

void system_describe_processor(const char *cpuinfo, char *out, size_t size)
{
    char names[128] = "", name[sizeof names];
    hash features = HASH_START, previous = HASH_START;
    FILE *file = fopen(cpuinfo, "re");
    char *line = NULL;
    size_t room = 0;
    while (file && getline(&line, &room, file) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *value = strstr(line, ": ");
        if (!value)
            continue;
        if (starts_with(line, "model name") || starts_with(line, "CPU part")) {
            size_t used = strlen(names);
            if (!strstr(names, text_format(name, sizeof name, "%s", value + 2)))
                text_format(names + used, sizeof names - used, "%s%s", used ? " + " : "", name);
        } else if (starts_with(line, "flags") || starts_with(line, "Features")) {
            hash own = hash_text(HASH_START, value);
            features = hash_equal(own, previous) ? features : hash_text(features, value);
            previous = own;
        }
    }
    free(line);
    if (file)
        fclose(file);
    text_format(out, size, "%s (features %08x)", names[0] ? names : "unknown processor",
                (unsigned)features.low);
}

static void read_processor(void)
{
    system_describe_processor("/proc/cpuinfo", processor, sizeof processor);
}

const char *system_processor(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_processor);
    return processor;
}

int64_t system_waited_for_core_ns(int process)
{
    char text[128] = "", *waited = NULL;
    FILE *file = fopen(text_format(text, sizeof text, "/proc/%d/schedstat", process), "re");
    /* The line reads "RUNNING_NS WAITING_NS SLICES". */
    if (file && fgets(text, sizeof text, file))
        waited = strchr(text, ' ');
    if (file)
        fclose(file);
    return waited ? strtoll(waited, NULL, 10) : 0;
}
