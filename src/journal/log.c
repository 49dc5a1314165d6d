#include "journal/log.h"

#include "base/status.h"
#include "base/text.h"
#include "os/system.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_int threshold = DEPUTY_LOG_WARNING;
static pthread_mutex_t sink_lock = PTHREAD_MUTEX_INITIALIZER;
static log_sink *_Atomic sink;
static void *sink_user;

void log_set_level(deputy_log_level level)
{
    threshold = (int)level;
}

deputy_log_level log_level(void)
{
    return (deputy_log_level)threshold;
}

void log_set_sink(log_sink *new_sink, void *user)
{
    pthread_mutex_lock(&sink_lock);
    sink = new_sink;
    sink_user = user;
    pthread_mutex_unlock(&sink_lock);
}

/* The lock is held over the callback, so that its user data can be freed once it is replaced. */
static bool give_to_sink(deputy_log_level level, const char *line)
{
    if (!sink)
        return false;
    pthread_mutex_lock(&sink_lock);
    log_sink *current = sink;
    if (current)
        current(sink_user, level, line);
    pthread_mutex_unlock(&sink_lock);
    return current != NULL;
}

const char *log_label(deputy_log_level level)
{
    static const char *const labels[] = {"", "error: ", "warning: ", "", "debug: "};
    return labels[level];
}

void log_line(deputy_log_level level, const char *format, ...)
{
    if (level <= DEPUTY_LOG_OFF || (int)level > threshold)
        return;
    char raw[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);

    char safe[2 * MESSAGE_SIZE];
    text_escape(safe, sizeof safe, raw);
    if (give_to_sink(level, safe))
        return;
    char line[sizeof safe + 32];
    int length = snprintf(line, sizeof line, "deputy: %s%s\n", log_label(level), safe);
    system_write_quietly(STDERR_FILENO, line, (size_t)length);
}
