#include "progress.h"

#include "base/clock.h"
#include "base/text.h"
#include "journal/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

static struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stopping;
    bool running;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void log_over_progress(void *user, deputy_log_level level, const char *line)
{
    (void)user;
    dprintf(STDERR_FILENO, CLEAR_LINE "deputy: %s%s\n", log_label(level), line);
}

static bool has_terminal(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

/* Cut to the window's width, since a line that has wrapped cannot be cleared. */
static void draw_line(const char *line)
{
    char cut[256];
    struct winsize window = {0};
    size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
    text_escape(cut, width && width < sizeof cut ? width : 80, line);
    dprintf(STDERR_FILENO, CLEAR_LINE "%s", cut);
}

void progress_show(const char *line)
{
    if (!has_terminal())
        return;
    deputy_set_log_callback(line[0] ? log_over_progress : NULL, NULL);
    draw_line(line);
}

static void draw_progress(deputy_session *session, int64_t start)
{
    char doing[200], line[256];
    deputy_session_progress(session, doing, sizeof doing);
    text_format(line, sizeof line, "%3d s  %s", (int)((clock_now() - start) / SECOND), doing);
    draw_line(doing[0] ? line : "");
}

static void *show_progress(void *session)
{
    int64_t start = clock_now();
    pthread_mutex_lock(&progress.lock);
    while (progress.running)
        if (!clock_wait(&progress.stopping, &progress.lock, clock_now() + 100 * MILLISECOND))
            draw_progress(session, start);
    pthread_mutex_unlock(&progress.lock);
    dprintf(STDERR_FILENO, CLEAR_LINE);
    return NULL;
}

void progress_start(deputy_session *session)
{
    if (!session || !has_terminal())
        return;
    clock_init_condition(&progress.stopping);
    progress.running = true;
    if (pthread_create(&progress.thread, NULL, show_progress, session) == 0)
        deputy_set_log_callback(log_over_progress, NULL);
    else
        progress.running = false;
}

void progress_stop(void)
{
    if (!progress.running)
        return;
    pthread_mutex_lock(&progress.lock);
    progress.running = false;
    pthread_cond_signal(&progress.stopping);
    pthread_mutex_unlock(&progress.lock);
    pthread_join(progress.thread, NULL);
    pthread_cond_destroy(&progress.stopping);
    deputy_set_log_callback(NULL, NULL);
}
