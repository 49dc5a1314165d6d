#include "os/system_ipc.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* An application that has closed stdout would otherwise print into whatever took its number. */
#define FIRST_PRIVATE (STDERR_FILENO + 1)
#define MAX_FAMILY 64

int system_move_descriptor(int descriptor, int least)
{
    if (descriptor < 0 || descriptor >= least)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, least);
    int error = errno;
    close(descriptor);
    errno = error;
    return moved;
}

void system_close(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

void system_close_from(int first)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder) {
        for (long descriptor = sysconf(_SC_OPEN_MAX); descriptor-- > first;)
            close((int)descriptor);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor >= first && descriptor != dirfd(folder))
            close(descriptor);
    }
    closedir(folder);
}

deputy_status system_create_memory(const char *name, size_t bytes, int *out)
{
    *out = -1;
    struct rlimit limit; /* It counts as a file, and going over would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return fail(DEPUTY_NO_MEMORY,
                    "%zu bytes of shared memory are over the limit on file size (ulimit -f)",
                    bytes);
    *out = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    *out = system_move_descriptor(*out, FIRST_PRIVATE);
    if (*out >= 0 && ftruncate(*out, (off_t)bytes) == 0)
        return DEPUTY_OK;
    deputy_status status = fail_errno("cannot make %zu bytes of shared memory", bytes);
    system_close(out);
    return status;
}

deputy_status system_seal_memory(int descriptor, bool contents)
{
    int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL | (contents ? F_SEAL_WRITE : 0);
    return fcntl(descriptor, F_ADD_SEALS, seals) == 0 ? DEPUTY_OK
                                                      : fail_errno("cannot seal shared memory");
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

deputy_status system_map(int descriptor, size_t offset, size_t bytes, bool writable, void **out)
{
    *out = NULL;
    size_t lead = offset % page_bytes();
    size_t span = lead + bytes + page_bytes();
    char *start = mmap(NULL, span, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return fail_errno("cannot map %zu bytes of shared memory", bytes);
    int access = PROT_READ | (writable ? PROT_WRITE : 0);
    if (bytes && mmap(start, lead + bytes, access, MAP_SHARED | MAP_FIXED, descriptor,
                      (off_t)(offset - lead)) == MAP_FAILED) {
        deputy_status status = fail_errno("cannot map %zu bytes of shared memory", bytes);
        munmap(start, span);
        return status;
    }
    *out = start + lead;
    return DEPUTY_OK;
}

void system_unmap(void *data, size_t bytes)
{
    size_t lead = (uintptr_t)data % page_bytes();
    if (data)
        munmap((char *)data - lead, lead + bytes + page_bytes());
}

deputy_status system_create_eventfd(int *out)
{
    *out = system_move_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), FIRST_PRIVATE);
    return *out >= 0 ? DEPUTY_OK : fail_errno("cannot make an eventfd");
}

void system_signal_eventfd(int event_fd)
{
    eventfd_write(event_fd, 1);
}

void system_clear_eventfd(int event_fd)
{
    eventfd_t rings = 0;
    eventfd_read(event_fd, &rings);
}

void system_wait_on_word(atomic_uint *word, unsigned value)
{
    while (*word == value)
        syscall(SYS_futex, word, FUTEX_WAIT, value, NULL, NULL, 0);
}

void system_wake_word(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, 1, NULL, NULL, 0);
}

bool system_get_cores(core_set *out)
{
    return sched_getaffinity(0, sizeof *out, (cpu_set_t *)out) == 0;
}

/* A thread that had made no choice must be left with none, so that it still follows its cpuset and
 * the cores that come online. So all cores are tried first. */
void system_restore_cores(const core_set *cores)
{
    core_set allowed;
    memset(&allowed, 0xff, sizeof allowed);
    sched_setaffinity(0, sizeof allowed, (const cpu_set_t *)&allowed);
    if (!system_get_cores(&allowed) || memcmp(&allowed, cores, sizeof allowed) != 0)
        sched_setaffinity(0, sizeof *cores, (const cpu_set_t *)cores);
}

bool system_pull_to_this_core(pid_t worker)
{
    int core = sched_getcpu();
    if (core < 0 || worker <= 0) /* To the kernel, 0 would mean the caller. */
        return false;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    return sched_setaffinity(worker, sizeof one, &one) == 0;
}

static void read_text(const char *path, char *out, size_t size)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, out, size - 1);
    system_close(&descriptor);
    out[length > 0 ? length : 0] = '\0';
}

pid_t system_parent_of(pid_t process)
{
    char text[512];
    read_text(text_format(text, sizeof text, "/proc/%d/stat", process), text, sizeof text);
    const char *after_name = strrchr(text, ')');
    return after_name && strlen(after_name) > 3 ? (pid_t)strtol(after_name + 3, NULL, 10) : 0;
}

/* A folder under /proc does what a pidfd does, and also on the older kernels that boards have. */
int system_process_handle(pid_t process)
{
    char path[32];
    text_format(path, sizeof path, "/proc/%d", process);
    return system_move_descriptor(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), FIRST_PRIVATE);
}

bool system_process_exists(int handle)
{
    return handle >= 0 && faccessat(handle, "stat", F_OK, 0) == 0;
}

static int64_t count_descriptors(pid_t process)
{
    char path[32];
    DIR *folder = opendir(text_format(path, sizeof path, "/proc/%d/fd", process));
    if (!folder)
        return 0;
    int64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static size_t add_children(pid_t process, pid_t *family, size_t count)
{
    char text[512];
    text_format(text, sizeof text, "/proc/%d/task/%d/children", process, process);
    read_text(text, text, sizeof text);
    char *next = text;
    for (long child; count < MAX_FAMILY && (child = strtol(next, &next, 10)) > 0 && *next;)
        family[count++] = (pid_t)child;
    return count;
}

static int64_t status_bytes(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? 1024 * strtoll(line + strlen(key), NULL, 10) : 0;
}

static void add_memory(pid_t process, process_usage *usage)
{
    char text[4096];
    read_text(text_format(text, sizeof text, "/proc/%d/status", process), text, sizeof text);
    usage->resident_bytes += status_bytes(text, "\nVmRSS:");
    usage->file_bytes += status_bytes(text, "\nRssFile:");
    usage->shared_bytes += status_bytes(text, "\nRssShmem:");
}

process_usage system_own_usage(void)
{
    process_usage usage = {0};
    add_memory(getpid(), &usage);
    return usage;
}

process_usage system_process_usage(pid_t process)
{
    process_usage usage = {0};
    pid_t family[MAX_FAMILY] = {process};
    for (size_t i = 0, count = 1; i < count; i++) {
        add_memory(family[i], &usage);
        usage.descriptors += count_descriptors(family[i]);
        count = add_children(family[i], family, count);
    }
    return usage;
}

void system_name_process(const char *name)
{
    prctl(PR_SET_NAME, name);
}

void system_adopt_orphans(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void system_forbid_core_dumps(void)
{
    /* A limit of 0 is ignored where dumps are piped to a program, but 1 stops both kinds. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) != 0)
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

void system_die_with_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void system_die_with_pipe(int pipe_end)
{
    fcntl(pipe_end, F_SETOWN, -getpgrp());
    fcntl(pipe_end, F_SETSIG, SIGKILL);
    fcntl(pipe_end, F_SETFL, O_ASYNC | O_NONBLOCK);
    char byte = 0;
    if (read(pipe_end, &byte, 1) == 0)
        raise(SIGKILL);
}
