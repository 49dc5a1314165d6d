#include "os/anchor.h"

#include "base/status.h"
#include "base/text.h"

#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* What the first `length` characters name, or 0 if that is nothing. */
static mode_t mode_of(const char *text, size_t length)
{
    char path[PATH_MAX];
    struct stat about;
    text_format(path, sizeof path, "%.*s", (int)length, text);
    return stat(path, &about) == 0 ? about.st_mode : 0;
}

static bool ends_with(const char *text, size_t length, const char *end)
{
    return length >= strlen(end) && strncasecmp(text + length - strlen(end), end, strlen(end)) == 0;
}

/* "cache_dir" is, and "profile" is not. */
static bool is_key_of_path(const char *key)
{
    static const char *const ends[] = {"path", "_dir", "-dir", "_file", "-file", "folder"};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (ends_with(key, strlen(key), ends[i]))
            return true;
    return false;
}

/* "use_fast_path" takes no path. */
static bool is_flag(const char *text)
{
    return !text[strspn(text, "0123456789")] || !strcasecmp(text, "true") ||
           !strcasecmp(text, "false");
}

/* No vendor says which of its options are paths. The bare name of a library or a tool is none,
 * since those are never looked for in the current folder. */
static bool is_relative_path(const char *key, const char *text, size_t length)
{
    const char *slash = memchr(text, '/', length);
    if (length == 0 || slash == text || memmem(text, length, "://", 3))
        return false;
    if (slash)
        return is_key_of_path(key) || S_ISDIR(mode_of(text, (size_t)(slash - text)));
    if (memmem(text, length, ".so", 3) || !strcmp(key, "python") || !strcmp(key, "compiler"))
        return false;
    return is_key_of_path(key) ? !is_flag(text)
                               : memchr(text, '.', length) && S_ISREG(mode_of(text, length));
}

/* A list of folders to search, or else anything that is spelt as only a path is. */
static bool is_relative_in_variable(const char *name, const char *text, size_t length)
{
    if (length > 0 && text[0] != '/' && ends_with(name, strlen(name), "PATH"))
        return S_ISDIR(mode_of(text, length));
    return strncmp(text, "./", 2) == 0 || strncmp(text, "../", 3) == 0;
}

typedef bool path_test(const char *key, const char *text, size_t length);

/* Anchors each item of a list. It gives `value` itself if none needs that. */
static const char *anchor(pool *p, const char *key, const char *value, const char *separators,
                          path_test *is_relative)
{
    char here[PATH_MAX];
    const char *done = "", *rest = value;
    for (const char *item = value; done && item && *item;) {
        size_t length = strcspn(item, separators);
        if (is_relative(key, item, length) && getcwd(here, sizeof here)) {
            done = pool_format(p, "%s%.*s%s/", done, (int)(item - rest), rest, here);
            rest = item;
        }
        item += length + (item[length] != '\0');
    }
    return done && done[0] ? pool_format(p, "%s%s", done, rest) : value;
}

const char *anchor_option(pool *p, const char *key, const char *value)
{
    return anchor(p, key, value, is_key_of_path(key) ? "" : ",", is_relative_path);
}

char **anchor_environment(pool *p, char *const *variables)
{
    size_t count = 0;
    while (variables && variables[count])
        count++;
    char **copy = POOL_NEW(p, char *, count + 1);
    for (size_t i = 0; copy && i < count; i++) {
        char name[128];
        int length = (int)strcspn(variables[i], "=");
        const char *value = variables[i] + length + (variables[i][length] == '=');
        text_format(name, sizeof name, "%.*s", length, variables[i]);
        const char *anchored = anchor(p, name, value, ":;", is_relative_in_variable);
        copy[i] = anchored && anchored != value
                      ? pool_format(p, "%.*s=%s", length, variables[i], anchored)
                      : variables[i];
    }
    return p->failed || !variables ? NULL : copy;
}
