/* The process and the machine. Calls that only Linux has are made in system*.c and nowhere else. */
#ifndef DEPUTY_OS_SYSTEM_H
#define DEPUTY_OS_SYSTEM_H

#include "base/status.h"

#include <pthread.h>

/* Starts a thread with every signal blocked, so that the application's handlers never run on it. */
MUST_CHECK deputy_status system_start_thread(pthread_t *out, const char *name, void *(*run)(void *),
                                             void *argument);

/* Goes up by one in a forked child. An object that notes it knows when it has been inherited. */
unsigned system_fork_count(void);
/* For a forked child, in which a lock that any thread of the parent held is held for good. */
bool system_lock_is_free(pthread_mutex_t *lock);

/* write() that raises neither SIGPIPE nor SIGXFSZ. False, with errno, unless all was written. */
bool system_write_quietly(int descriptor, const void *data, size_t bytes);

/* For a large block that is about to be filled, which then takes far fewer page faults. */
void system_prefer_huge_pages(void *data, size_t bytes);

int system_core_count(void);

/* The processor's name and the instruction sets that decide an engine's speed and rounding. */
const char *system_processor(void);

/* How long a process's first thread has been ready to run and had no core; 0 if that is not known.
 */
int64_t system_waited_for_core_ns(int process);
/* The resident memory of a process, or 0 if it cannot be read. */
size_t system_resident_bytes(int process);

#endif
