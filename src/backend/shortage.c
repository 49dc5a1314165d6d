#include "backend/shortage.h"

#include "backend/scratch.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

static _Thread_local bool was_met;

void shortage_watch(void)
{
    was_met = false;
    errno = 0;
}

static void *do_nothing(void *argument)
{
    return argument;
}

/* EAGAIN is what the limit on processes gives, and also any descriptor that would block. */
static bool is_at_process_limit(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, do_nothing, NULL) != 0 || pthread_join(thread, NULL) != 0;
}

/* The errno of what the machine lacks now, or 0. */
static int find_lack(void)
{
    int error = errno;
    if (status_errno_is_shortage(error) || (error == EAGAIN && is_at_process_limit()))
        return error;
    return scratch_is_full() ? ENOSPC : 0;
}

deputy_status shortage_classify(deputy_status status)
{
    /* A timeout and a reset also say that state is lost, which the caller must still learn. */
    if (status == DEPUTY_OK || status == DEPUTY_TIMEOUT || status == DEPUTY_RESET)
        return status;
    was_met |= status == DEPUTY_NO_MEMORY;
    int error = errno;
    int lack = was_met ? 0 : find_lack();
    if (lack) {
        const char *text = strerror(lack);
        if (!strstr(status_message(), text))
            status_set_message("%s (%s)", status_message(), text);
        was_met = true;
    }
    errno = error;
    if (!was_met || status_is_shortage(status))
        return status;
    return status == DEPUTY_CRASHED ? DEPUTY_KILLED : DEPUTY_NO_MEMORY;
}

bool shortage_was_met(void)
{
    return was_met;
}

/* C++ aborts on the exception that a failed allocation or a failed thread throws. */
bool shortage_explains_signal(int number)
{
    return status_errno_is_shortage(errno) || (number == SIGABRT && errno == EAGAIN);
}
