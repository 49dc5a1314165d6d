/* What workers need from Linux: memory with a descriptor, wake-ups, and facts about processes.
 * Every descriptor made here is close-on-exec, and is none of the three standard ones. */
#ifndef DEPUTY_OS_SYSTEM_IPC_H
#define DEPUTY_OS_SYSTEM_IPC_H

#include "base/status.h"

#include <stdatomic.h>
#include <sys/types.h>

/* Gives `descriptor` the number `least` or a higher one. -1, and closed, if that fails. */
int system_move_descriptor(int descriptor, int least);
/* Closes it unless it is -1, which it then becomes. */
void system_close(int *descriptor);
void system_close_from(int first);

/* Zeroed memory with a descriptor. Sealing fixes its size, and with `contents` its bytes too. */
MUST_CHECK deputy_status system_create_memory(const char *name, size_t bytes, int *out);
MUST_CHECK deputy_status system_seal_memory(int descriptor, bool contents);

/* Maps a range at any offset, followed by at least a page that can be read. */
MUST_CHECK deputy_status system_map(int descriptor, size_t offset, size_t bytes, bool writable,
                                    void **out);
void system_unmap(void *data, size_t bytes); /* NULL is allowed. */

/* An eventfd is readable from when it is signalled until it is cleared. */
MUST_CHECK deputy_status system_create_eventfd(int *out);
void system_signal_eventfd(int event_fd);
void system_clear_eventfd(int event_fd);

/* Waiting on a word of shared memory, for as long as it holds `value`. */
void system_wait_on_word(atomic_uint *word, unsigned value);
void system_wake_word(atomic_uint *word);

typedef struct core_set {
    unsigned long words[16];
} core_set;

/* The cores that the calling thread may run on. */
bool system_get_cores(core_set *out);
/* Holds a worker's first thread to the core that the caller is on. The caller is left alone. */
bool system_pull_to_this_core(pid_t worker);

pid_t system_parent_of(pid_t process); /* 0 if it cannot be told. */
/* A handle that tells a process from any that later gets its number; -1 if none can be had. */
int system_process_handle(pid_t process);
/* Whether the number is still that process's, as it is until the process has been reaped. */
bool system_process_exists(int handle);

typedef struct process_usage {
    int64_t resident_bytes;
    int64_t descriptors;
    int64_t file_bytes,
        shared_bytes; /* The parts of what is resident that files and memfds back. */
} process_usage;

/* Adds up a process and its descendants. Whatever cannot be read counts as 0. */
process_usage system_process_usage(pid_t process);
/* The memory of this process alone. */
process_usage system_own_usage(void);

/* Only Deputy's own processes may call these. */
void system_restore_cores(const core_set *cores);
void system_name_process(const char *name);
void system_adopt_orphans(void);
void system_forbid_core_dumps(void);
/* Has this process's group killed when the pipe's other end closes. */
void system_die_with_pipe(int pipe_end);
/* Has this process killed when the thread that made it ends, even if a driver closes that pipe. */
void system_die_with_parent(void);

#endif
