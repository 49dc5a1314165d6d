#include "terminal.h"

#include "base/clock.h"
#include "base/text.h"
#include "journal/log.h"
#include "os/system.h"

#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

deputy_status api(deputy_status status)
{
    return status == DEPUTY_OK ? status : fail(status, "%s", deputy_message());
}

const char *escaped(char *out, size_t size, const char *text)
{
    text_escape(out, size, text);
    return out;
}

const char *figure(char *out, size_t size, double value, const char *unit)
{
    if (isnan(value))
        return "-";
    return text_format(out, size, fabs(value) >= 999.5 ? "%.0f%s" : "%.3g%s", value, unit);
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

void print_text(char *text)
{
    size_t length = strlen(text);
    printf("%s%s", text, length && text[length - 1] != '\n' ? "\n" : "");
    deputy_free(text);
}

deputy_status parse_json(char *text, json_t **out)
{
    *out = json_loads(text, 0, NULL);
    deputy_free(text);
    return *out ? DEPUTY_OK : fail_memory();
}

deputy_status print_json(json_t *value)
{
    if (!value)
        return fail_memory();
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
    return DEPUTY_OK;
}

deputy_status check_writable(const char *path)
{
    char folder[PATH_MAX];
    struct stat about;
    if (!path)
        return DEPUTY_OK;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return fail(DEPUTY_INVALID, "cannot write %s: it is not an ordinary file", path);
    if (access(dirname(text_format(folder, sizeof folder, "%s", path)), W_OK | X_OK) == 0)
        return DEPUTY_OK;
    status_set_errno_message("cannot write %s", path);
    return DEPUTY_INVALID;
}

/* ---- The engines' chatter ---- */

static ssize_t write_unless_chatter(void *cookie, const char *line, size_t length)
{
    (void)cookie;
    bool chatter = (length > 6 && memcmp(line, "INFO: ", 6) == 0) ||
                   (length > 9 && memcmp(line, "WARNING: ", 9) == 0);
    if (!chatter || log_level() >= DEPUTY_LOG_INFO)
        system_write_quietly(STDERR_FILENO, line, length);
    return (ssize_t)length;
}

void hush_engines(void)
{
#ifdef __GLIBC__ /* Elsewhere stderr cannot be assigned to. */
    FILE *filter = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_unless_chatter});
    if (filter && setvbuf(filter, NULL, _IOLBF, BUFSIZ) == 0)
        stderr = filter;
#endif
}

/* ---- Progress ---- */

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

/* Cut to the window's width, since a line that has wrapped cannot be cleared. */
static void draw_progress(deputy_session *session, int64_t start)
{
    char doing[200], line[256], cut[sizeof line];
    deputy_session_progress(session, doing, sizeof doing);
    text_format(line, sizeof line, "%3d s  %s", (int)((clock_now() - start) / SECOND), doing);
    struct winsize window = {0};
    size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
    text_escape(cut, width && width < sizeof cut ? width : 80, line);
    dprintf(STDERR_FILENO, CLEAR_LINE "%s", doing[0] ? cut : "");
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
    const char *terminal = getenv("TERM");
    if (!session || !isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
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
