#include "options/config.h"

#include "base/text.h"
#include "options/option_table.h"
#include "os/file.h"
#include "os/system_device.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CONFIG_VERSION 1
#define MAX_CONFIG_BYTES (1 << 20)
#define FINGERPRINT_PREFIX 8

typedef struct reader {
    pool pool;
    const char *folder; /* With its final slash. */
    const config_subject *subject;
    config_visitor *visit;
    void *user;
} reader;

/* ---- Values ---- */

/* Anything but text and null is spelled as JSON, which also suits a backend's structured option. */
static deputy_status value_text(reader *r, const json_t *value, const char **out)
{
    if (json_is_string(value) || json_is_null(value)) {
        *out = json_is_null(value) ? "" : json_string_value(value);
        return DEPUTY_OK;
    }
    char *json = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    *out = json ? pool_text(&r->pool, json) : NULL;
    free(json);
    return *out ? DEPUTY_OK : fail_memory();
}

/* Only a backend knows whether its argument or option is a path, so this goes by appearances. */
static const char *place_if_file(reader *r, const char *text)
{
    if (text[0] == '/' || !strpbrk(text, "./"))
        return text;
    const char *path = pool_format(&r->pool, "%s%s", r->folder, text);
    bool dotted = strncmp(text, "./", 2) == 0 || strncmp(text, "../", 3) == 0;
    return path && (dotted || access(path, F_OK) == 0) ? path : text;
}

/* The inverse of words_split. */
static const char *join(reader *r, const char *const *items, size_t count)
{
    size_t size = 1;
    for (size_t i = 0; i < count; i++)
        size += 2 * strlen(items[i]) + 2;
    char *list = pool_array(&r->pool, size, 1), *end = list;
    for (size_t i = 0; list && i < count; i++) {
        for (const char *c = items[i]; *c; c++) {
            if (*c == ',')
                *end++ = '\\';
            *end++ = *c;
        }
        end = stpcpy(end, " ,");
    }
    return list;
}

static deputy_status list_text(reader *r, const json_t *array, const char **out)
{
    size_t count = json_array_size(array);
    const char **items = POOL_NEW(&r->pool, const char *, count);
    if (!items)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        TRY(value_text(r, json_array_get(array, i), &items[i]));
    *out = join(r, items, count);
    return *out ? DEPUTY_OK : fail_memory();
}

static const char *place_backends(reader *r, const char *list)
{
    uint32_t count = 0;
    char **items = words_split(&r->pool, list, &count);
    for (uint32_t i = 0; i < count && !r->pool.failed; i++) {
        char *colon = strchr(items[i], ':');
        if (colon) {
            *colon = '\0';
            items[i] = pool_format(&r->pool, "%s:%s", items[i], place_if_file(r, colon + 1));
        }
    }
    return r->pool.failed ? NULL : join(r, (const char *const *)items, count);
}

static deputy_status read_option(reader *r, const char *key, const json_t *value, bool applies)
{
    const option_row *row = option_find(key);
    if (words_equal(key, "config") || words_equal(key, "device") || words_equal(key, "model_name"))
        return fail(DEPUTY_INVALID,
                    "a config file cannot set \"%s\"; a section is chosen like this: "
                    "\"when\": {\"device\": \"...\", \"model\": \"...\"}",
                    key);
    if (!row && !strchr(key, '.') && (json_is_array(value) || json_is_object(value)))
        return fail(DEPUTY_INVALID,
                    "\"%.80s\" cannot hold a list or an object; sections go under \"sections\", "
                    "and a backend's option is \"NAME.KEY\"",
                    key);
    const char *text = NULL;
    bool list = row && (row->kind >= OPTION_BACKENDS || row->kind == OPTION_CHANNELS) &&
                json_is_array(value);
    if (row && !list && (json_is_array(value) || json_is_object(value)))
        return fail(DEPUTY_INVALID, "option %s cannot hold a list or an object", row->key);
    TRY(list ? list_text(r, value, &text) : value_text(r, value, &text));
    TRY(option_check(key, text));
    if (!row)
        text = place_if_file(r, text);
    else if (row->kind == OPTION_BACKENDS)
        text = list && !text[0] ? "cpu" : place_backends(r, text);
    else if (option_path_is_relative(row, text))
        text = pool_format(&r->pool, "%s%s", r->folder, text);
    return r->pool.failed ? fail_memory() : r->visit(r->user, key, text, applies);
}

/* ---- Sections ---- */

static bool matches(const char *glob, const char *text)
{
    return words_equal(glob, text) || fnmatch(glob, text, FNM_CASEFOLD) == 0;
}

static bool device_matches(const config_subject *subject, const char *glob)
{
    char names[DEVICE_NAMES_SIZE], *rest = NULL;
    if (subject->device)
        text_format(names, sizeof names, "%s", subject->device);
    else
        system_device_names(names);
    for (char *name = strtok_r(names, ",", &rest); name; name = strtok_r(NULL, ",", &rest))
        if (matches(glob, words_trim(name)))
            return true;
    return false;
}

static bool model_matches(const config_subject *subject, const char *glob)
{
    size_t length = strlen(glob);
    if (subject->fingerprint && length >= FINGERPRINT_PREFIX &&
        strncmp(subject->fingerprint, glob, length) == 0)
        return true;
    if (!subject->model_name)
        return false;
    char stem[NAME_MAX + 1];
    char *dot = strrchr(text_format(stem, sizeof stem, "%s", subject->model_name), '.');
    if (dot)
        *dot = '\0';
    return matches(glob, subject->model_name) || matches(glob, stem);
}

static deputy_status read_conditions(reader *r, json_t *when, bool *out_applies)
{
    if (json_object_size(when) == 0)
        return fail(DEPUTY_INVALID, "it needs \"when\": {\"device\": \"...\", \"model\": \"...\"}, "
                                    "with either or both");
    const char *key = NULL;
    json_t *value = NULL;
    *out_applies = true;
    json_object_foreach (when, key, value) {
        bool device = strcmp(key, "device") == 0, any = false;
        if (!device && strcmp(key, "model") != 0)
            return fail(DEPUTY_INVALID, "\"when\" takes \"device\" and \"model\", not \"%.80s\"",
                        key);
        bool several = json_is_array(value);
        for (size_t i = 0; i < (several ? json_array_size(value) : 1); i++) {
            const char *glob = json_string_value(several ? json_array_get(value, i) : value);
            if (!glob)
                return fail(DEPUTY_INVALID, "\"%s\" must be a name or a list of names", key);
            any = any || (device ? device_matches : model_matches)(r->subject, glob);
        }
        *out_applies = *out_applies && any;
    }
    return DEPUTY_OK;
}

/* A section for another device is checked too, so that a slip shows before the file is shipped. */
static deputy_status read_section(reader *r, json_t *section)
{
    bool applies = false;
    TRY(read_conditions(r, json_object_get(section, "when"), &applies));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (section, key, value)
        if (strcmp(key, "when") != 0)
            TRY(read_option(r, key, value, applies));
    return DEPUTY_OK;
}

static deputy_status read_root(reader *r, json_t *root)
{
    if (!json_is_object(root))
        return fail(DEPUTY_INVALID, "it must hold one JSON object, such as {\"policy\": \"cpu\"}");
    json_t *version = json_object_get(root, "version"), *value = NULL;
    double number = json_number_value(version);
    if (json_is_string(version))
        words_number(json_string_value(version), &number);
    if (version && number != CONFIG_VERSION)
        return fail(DEPUTY_INVALID, "this Deputy reads only \"version\": %d", CONFIG_VERSION);
    const char *key = NULL;
    json_object_foreach (root, key, value)
        if (strcmp(key, "version") != 0 && strcmp(key, "sections") != 0)
            TRY(read_option(r, key, value, true));
    json_t *sections = json_object_get(root, "sections");
    if (sections && !json_is_array(sections))
        return fail(DEPUTY_INVALID, "\"sections\" must be a list");
    for (size_t i = 0; i < json_array_size(sections); i++)
        TRY(status_context(read_section(r, json_array_get(sections, i)), "section %zu", i + 1));
    return DEPUTY_OK;
}

deputy_status config_load(const char *path, pool *p, const char **out_text)
{
    char *text = NULL;
    deputy_status status = file_read_text(path, MAX_CONFIG_BYTES, &text);
    if (status != DEPUTY_OK)
        return status_context(status == DEPUTY_NO_MEMORY ? status : DEPUTY_INVALID,
                              "option config");
    *out_text = pool_text(p, text);
    free(text);
    return *out_text ? DEPUTY_OK : fail_memory();
}

deputy_status config_read(const char *path, const char *text, const config_subject *subject,
                          config_visitor *visit, void *user)
{
    json_error_t error;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!root)
        return fail(DEPUTY_INVALID, "%s is not valid JSON: line %d, column %d: %s", path,
                    error.line, error.column, error.text);
    reader r = {.subject = subject, .visit = visit, .user = user};
    const char *slash = strrchr(path, '/');
    r.folder = pool_format(&r.pool, "%.*s", slash ? (int)(slash + 1 - path) : 0, path);
    deputy_status status = r.folder ? read_root(&r, root) : fail_memory();
    pool_free(&r.pool);
    json_decref(root);
    return status_context(status, "%s", path);
}
