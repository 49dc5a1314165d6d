#include "terminal.h"

#include "base/text.h"
#include "journal/log.h"

#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *terminal_escaped(char *out, size_t size, const char *text)
{
    text_escape(out, size, text);
    return out;
}

const char *terminal_figure(char *out, size_t size, double value, const char *unit)
{
    if (isnan(value))
        return "-";
    return text_format(out, size, fabs(value) >= 999.5 ? "%.0f%s" : "%.3g%s", value, unit);
}

void terminal_print_text(char *text)
{
    size_t length = strlen(text);
    printf("%s%s", text, length && text[length - 1] != '\n' ? "\n" : "");
    deputy_free(text);
}

deputy_status terminal_print_json(json_t *value)
{
    if (!value)
        return fail_memory();
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
    return DEPUTY_OK;
}

deputy_status terminal_check_writable(const char *path)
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

#ifdef __GLIBC__ /* Elsewhere stderr cannot be assigned to. */

static ssize_t write_unless_chatter(void *cookie, const char *line, size_t length)
{
    (void)cookie;
    bool chatter = (length > 6 && memcmp(line, "INFO: ", 6) == 0) ||
                   (length > 9 && memcmp(line, "WARNING: ", 9) == 0);
    if (!chatter || log_level() >= DEPUTY_LOG_INFO)
        dprintf(STDERR_FILENO, "%.*s", (int)length, line);
    return (ssize_t)length;
}

void terminal_hush_engines(void)
{
    FILE *filter = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_unless_chatter});
    if (filter && setvbuf(filter, NULL, _IOLBF, BUFSIZ) == 0)
        stderr = filter;
}

#else

void terminal_hush_engines(void)
{
}

#endif
