/* Failures: a code as the result, and a message that belongs to the calling thread. */
#ifndef DEPUTY_BASE_STATUS_H
#define DEPUTY_BASE_STATUS_H

#include <deputy/types.h>
#include <private/macros.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define MESSAGE_SIZE 1024

/* The current message may be among the arguments. */
void status_set_message(const char *format, ...) DEPUTY_PRINTF(1, 2);
void status_clear_message(void);
const char *status_message(void);
const char *status_name(deputy_status status);

/* A macro, so that the compiler and the analyser see which code comes back. */
#define fail(status, ...) (status_set_message(__VA_ARGS__), (status))
#define fail_memory() fail(DEPUTY_NO_MEMORY, "out of memory")

/* Puts "CONTEXT: " before the message, unless `status` is DEPUTY_OK. Returns `status`. */
deputy_status status_context(deputy_status status, const char *format, ...) DEPUTY_PRINTF(2, 3);

/* Whether the failure tells only of what the machine lacks for now: memory, descriptors, processes,
 * disk, a worker or the device. It is no evidence about a backend or a slice, so nothing that is
 * stored may rest on it. */
bool status_is_shortage(deputy_status status);
/* Whether a value of errno means a shortage wherever it arises. EAGAIN does not, since it is also
 * what any descriptor or lock that would block gives. */
bool status_errno_is_shortage(int error);

/* Fails with "WHAT: " and the text of errno, under the code that suits errno. */
void status_set_errno_message(const char *format, ...) DEPUTY_PRINTF(1, 2);
bool status_errno_is_exhaustion(void); /* Of a call that has just failed, so EAGAIN counts. */
#define fail_errno(...)                                                                            \
    (status_set_errno_message(__VA_ARGS__),                                                        \
     status_errno_is_exhaustion() ? DEPUTY_NO_MEMORY : DEPUTY_FAILED)

#endif
