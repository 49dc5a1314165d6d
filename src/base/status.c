#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[MESSAGE_SIZE];

static void set_message(const char *tail, const char *format, va_list arguments)
{
    char text[MESSAGE_SIZE];
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (tail && length >= 0 && (size_t)length < sizeof text)
        snprintf(text + length, sizeof text - (size_t)length, ": %s", tail);
    memcpy(message, text, sizeof message);
}

void status_set_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(NULL, format, arguments);
    va_end(arguments);
}

void status_clear_message(void)
{
    message[0] = '\0';
}

const char *status_message(void)
{
    return message;
}

deputy_status status_context(deputy_status status, const char *format, ...)
{
    if (status == DEPUTY_OK)
        return status;
    va_list arguments;
    va_start(arguments, format);
    set_message(message, format, arguments);
    va_end(arguments);
    return status;
}

void status_set_errno_message(const char *format, ...)
{
    int error = errno;
    va_list arguments;
    va_start(arguments, format);
    set_message(strerror(error), format, arguments);
    va_end(arguments);
    errno = error;
}

bool status_is_shortage(deputy_status status)
{
    return status == DEPUTY_NO_MEMORY || status == DEPUTY_KILLED || status == DEPUTY_UNAVAILABLE ||
           status == DEPUTY_BUSY;
}

bool status_errno_is_shortage(int error)
{
    return error == ENOMEM || error == EMFILE || error == ENFILE || error == ENOSPC ||
           error == EDQUOT || error == EFBIG;
}

bool status_errno_is_exhaustion(void)
{
    return status_errno_is_shortage(errno) || errno == EAGAIN;
}

const char *status_name(deputy_status status)
{
    static const char *const names[] = {
        [DEPUTY_OK] = "ok",
        [DEPUTY_INVALID] = "invalid",
        [DEPUTY_UNAVAILABLE] = "unavailable",
        [DEPUTY_UNSUPPORTED] = "unsupported",
        [DEPUTY_NOT_FOUND] = "not_found",
        [DEPUTY_NO_MEMORY] = "no_memory",
        [DEPUTY_FAILED] = "error",
        [DEPUTY_TIMEOUT] = "timeout",
        [DEPUTY_CRASHED] = "crash",
        [DEPUTY_RESET] = "reset",
        [DEPUTY_BUSY] = "busy",
        [DEPUTY_CANCELLED] = "cancelled",
        [DEPUTY_LIMIT_MISSED] = "limit_missed",
        [DEPUTY_KILLED] = "crash", /* To a user, the worker is gone either way. */
    };
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown";
}
