/* The process and the machine. Calls that only Linux has are made in system*.c and nowhere else. */
#ifndef DEPUTY_OS_SYSTEM_H
#define DEPUTY_OS_SYSTEM_H

#include "base/status.h"

#include <pthread.h>

/* Starts a thread on which the application's handlers do not run. It blocks every signal, except a
 * SIGCHLD that the application neither handles nor blocks. */
MUST_CHECK deputy_status system_start_thread(pthread_t *out, const char *name, void *(*run)(void *),
                                             void *argument);

/* Goes up by one in a forked child. An object that notes it knows when it has been inherited. */
unsigned system_fork_count(void);
/* For a forked child, in which a lock that any thread of the parent held is held for good. */
bool system_lock_is_free(pthread_mutex_t *lock);

/* write() that raises neither SIGPIPE nor SIGXFSZ. False, with errno, unless all was written. */
bool system_write_quietly(int descriptor, const void *data, size_t bytes);

/* The whole number after `key` on the first line that starts so, in a file of /proc or /sys. NaN if
 * there is none. */
double system_read_figure(const char *path, const char *key);

/* The processor's name and the instruction sets that decide an engine's speed and rounding. */
const char *system_processor(void);
/* The same, from a file like /proc/cpuinfo. Each kind of core counts, big and little. */
void system_describe_processor(const char *cpuinfo, char *out, size_t size);

/* How long a process's first thread has been ready to run and had no core; 0 if that is not known.
 */
int64_t system_waited_for_core_ns(int process);
#endif
