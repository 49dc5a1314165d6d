#include "journal/log.h"

#include "base/status.h"
#include "base/text.h"
#include "os/platform.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_WAITING_LINES 1024

typedef struct line {
    struct line *next;
    deputy_log_level level;
    char text[];
} line;

typedef struct line_queue {
    line *first, *last;
    size_t count;
} line_queue;

static atomic_int threshold = DEPUTY_LOG_WARNING;

/* The callback gets one line at a time. A thread that finds it running leaves its line for the
 * thread that runs it, so a slow callback delays nobody else. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    log_sink *callback;
    void *user;
    bool is_running;
    line_queue waiting;
} sink = {.lock = PTHREAD_MUTEX_INITIALIZER, .returned = PTHREAD_COND_INITIALIZER};

static _Thread_local unsigned deferrals;
static _Thread_local line_queue deferred;

static void lock_sink(void)
{
    pthread_mutex_lock(&sink.lock);
}

static void unlock_sink(void)
{
    pthread_mutex_unlock(&sink.lock);
}

/* The waiting lines are the parent's to deliver. */
static void reset_sink_in_child(void)
{
    sink.is_running = false;
    sink.waiting = (line_queue){0};
    pthread_cond_init(&sink.returned, NULL);
    unlock_sink();
}

__attribute__((constructor)) static void hold_sink_over_forks(void)
{
    pthread_atfork(lock_sink, unlock_sink, reset_sink_in_child);
}

void log_set_level(deputy_log_level level)
{
    threshold = (int)level;
}

deputy_log_level log_level(void)
{
    return (deputy_log_level)threshold;
}

void log_set_sink(log_sink *callback, void *user)
{
    lock_sink();
    while (sink.is_running)
        pthread_cond_wait(&sink.returned, &sink.lock);
    sink.callback = callback;
    sink.user = user;
    unlock_sink();
}

const char *log_label(deputy_log_level level)
{
    static const char *const labels[] = {"", "error: ", "warning: ", "", "debug: "};
    return labels[level];
}

/* A line is lost if there is no room for it. An event is still in the journal then. */
static void enqueue(line_queue *queue, deputy_log_level level, const char *text)
{
    size_t size = strlen(text) + 1;
    line *l = queue->count < MOST_WAITING_LINES ? malloc(sizeof *l + size) : NULL;
    if (!l)
        return;
    l->next = NULL;
    l->level = level;
    memcpy(l->text, text, size);
    *(queue->count++ ? &queue->last->next : &queue->first) = l;
    queue->last = l;
}

/* The caller frees the line, which is NULL if the queue is empty. */
static line *dequeue(line_queue *queue)
{
    line *l = queue->first;
    if (l) {
        queue->first = l->next;
        queue->count--;
    }
    return l;
}

static void run_callback(deputy_log_level level, const char *text)
{
    sink.callback(sink.user, level, text);
    lock_sink();
    for (line *l; (l = dequeue(&sink.waiting)); lock_sink()) {
        unlock_sink();
        sink.callback(sink.user, l->level, l->text);
        free(l);
    }
    sink.is_running = false;
    pthread_cond_broadcast(&sink.returned);
    unlock_sink();
}

static void deliver(deputy_log_level level, const char *text)
{
    lock_sink();
    bool has_callback = sink.callback != NULL, was_running = sink.is_running;
    if (was_running)
        enqueue(&sink.waiting, level, text);
    sink.is_running = has_callback;
    unlock_sink();
    if (has_callback && !was_running)
        run_callback(level, text);
    if (!has_callback)
        platform_log(level, log_label(level), text);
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
    if (deferrals)
        enqueue(&deferred, level, safe);
    else
        deliver(level, safe);
}

void log_defer(void)
{
    deferrals++;
}

void log_resume(void)
{
    if (--deferrals > 0)
        return;
    for (line *l; (l = dequeue(&deferred)); free(l))
        deliver(l->level, l->text);
}
