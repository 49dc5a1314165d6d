#include "backend/registry.h"

#include "base/text.h"
#include "base/words.h"
#include "format/format.h"
#include "journal/log.h"
#include "os/paths.h"
#include "os/platform.h"

#include <private/braces.h>

#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FOLDERS 32
#define MAX_KINDS 256
#define MANIFEST_VERSION 1

typedef struct search {
    pool *pool;
    const char *folders[MAX_FOLDERS];
    size_t folder_count;
} search;

static deputy_status start_search(pool *p, search *s)
{
    *s = (search){.pool = p};
    s->folder_count = paths_kind_folders(p, s->folders, MAX_FOLDERS);
    return p->failed ? fail_memory() : DEPUTY_OK;
}

/* The path of the file that defines a kind, in `out`. */
static bool locate(const search *s, const char *name, bool manifests, char out[PATH_MAX])
{
    for (size_t i = 0; i < s->folder_count && !strchr(name, '/'); i++)
        if (paths_find_kind(s->folders[i], name, manifests, out))
            return true;
    return false;
}

/* ---- Loading one kind ------------------------------------------------------------------------ */

static deputy_status load_table(const char *path, const char *name,
                                const deputy_backend_table **out)
{
    void *library = NULL;
    TRY(paths_open_library(path, NULL, NULL, NULL, &library));
    const deputy_backend_table *(*entry)(void) = NULL;
    *(void **)&entry = dlsym(library, "deputy_backend");
    const deputy_backend_table *t = entry ? entry() : NULL;
    if (!t)
        return fail(DEPUTY_UNAVAILABLE, "%s is not a backend: it has no deputy_backend()", path);
    if (t->version < 1 || t->version > DEPUTY_BACKEND_VERSION)
        return fail(DEPUTY_UNAVAILABLE,
                    "%s was built for version %u of backend.h, and this Deputy has version %d; "
                    "rebuild it, or upgrade Deputy",
                    path, t->version, DEPUTY_BACKEND_VERSION);
    if (!t->kind || strcmp(t->kind, name) != 0)
        return fail(DEPUTY_UNAVAILABLE, "%s calls its kind \"%s\"; the two names must match", path,
                    t->kind ? t->kind : "");
    if (!t->open || !t->close || !t->capabilities || !t->accept)
        return fail(DEPUTY_UNAVAILABLE, "%s lacks open, close, capabilities or accept", path);
    *out = t;
    return DEPUTY_OK;
}

static deputy_status load_plug_in(backend_kind *kind)
{
    TRY(load_table(kind->path, kind->name, &kind->table));
    const deputy_backend_table *t = kind->table;
    kind->aliases = t->aliases ? t->aliases : "";
    kind->summary = t->summary ? t->summary : "";
    kind->default_arguments = t->default_arguments ? t->default_arguments : "";
    kind->by_default = t->default_arguments != NULL;
    kind->priority = t->priority;
    return DEPUTY_OK;
}

/* Whether any of the globs in a manifest's "detect" matches a file. */
static bool is_detected(const json_t *globs)
{
    bool detected = false;
    for (size_t i = 0; i < json_array_size(globs) && !detected; i++) {
        const char *wanted = json_string_value(json_array_get(globs, i));
        glob_t found = {0};
        detected = wanted && wanted[0] == '/' &&
                   (braces_glob(wanted, &found) || paths_has_library(wanted));
        globfree(&found);
        char path[PATH_MAX];
        detected |= wanted && wanted[0] && wanted[0] != '/' && paths_find_in_python(wanted, path);
    }
    return detected;
}

static deputy_status read_manifest(const search *s, json_t *manifest, backend_kind *kind)
{
    json_error_t error;
    int version = 0;
    int priority = 0;
    const char *plug_in = NULL;
    const char *summary = "";
    const char *aliases = "";
    json_t *detect = NULL;
    if (json_unpack(manifest, "{s:i}", "version", &version) != 0 || version != MANIFEST_VERSION)
        return fail(DEPUTY_UNAVAILABLE, "%s: \"version\" must be %d", kind->path, MANIFEST_VERSION);
    if (json_unpack_ex(manifest, &error, 0, "{s:s, s?s, s?s, s?i, s?o}", "plug_in", &plug_in,
                       "summary", &summary, "aliases", &aliases, "priority", &priority, "detect",
                       &detect) != 0)
        return fail(DEPUTY_UNAVAILABLE, "%s: %s", kind->path, error.text);
    char path[PATH_MAX];
    if (!locate(s, plug_in, false, path))
        return fail(DEPUTY_UNAVAILABLE, "%s needs the plug-in %s.so, which is not installed",
                    kind->path, plug_in);
    TRY(load_table(path, plug_in, &kind->table));
    kind->summary = pool_text(s->pool, summary);
    kind->aliases = pool_text(s->pool, aliases);
    kind->priority = priority;
    kind->by_default = is_detected(detect);
    return DEPUTY_OK;
}

static deputy_status load_manifest(const search *s, backend_kind *kind)
{
    kind->manifest = kind->path;
    json_error_t error;
    json_t *manifest = json_load_file(kind->path, JSON_REJECT_DUPLICATES, &error);
    if (!manifest)
        return fail(DEPUTY_UNAVAILABLE, "%s, line %d: %s", kind->path, error.line, error.text);
    deputy_status status = read_manifest(s, manifest, kind);
    json_decref(manifest);
    return status;
}

/* A kind that cannot be loaded is no failure here: it gets a problem. */
static deputy_status load_kind(const search *s, const char *name, const char *path,
                               backend_kind *out)
{
    *out = (backend_kind){.name = pool_text(s->pool, name),
                          .path = pool_text(s->pool, path),
                          .aliases = "",
                          .summary = "",
                          .default_arguments = ""};
    if (!out->name || !out->path)
        return fail_memory();
    bool plug_in = strcmp(strrchr(path, '.'), ".so") == 0;
    if ((plug_in ? load_plug_in(out) : load_manifest(s, out)) != DEPUTY_OK)
        out->problem = pool_text(s->pool, status_message());
    return s->pool->failed ? fail_memory() : DEPUTY_OK;
}

/* ---- All kinds ------------------------------------------------------------------------------- */

static deputy_status add_file(const search *s, const char *file, backend_kind *kinds, size_t *count)
{
    char name[NAME_MAX + 1];
    char path[PATH_MAX];
    if (!paths_kind_of_file(file, name))
        return DEPUTY_OK;
    for (size_t i = 0; i < *count; i++)
        if (strcmp(kinds[i].name, name) == 0)
            return DEPUTY_OK;
    if (*count == MAX_KINDS || !locate(s, name, true, path))
        return DEPUTY_OK;
    return load_kind(s, name, path, &kinds[(*count)++]);
}

static int compare_kinds(const void *left, const void *right)
{
    const backend_kind *a = left;
    const backend_kind *b = right;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    return strcmp(a->name, b->name);
}

deputy_status registry_kinds(pool *p, backend_kind **out, size_t *out_count)
{
    *out_count = 0;
    *out = POOL_NEW(p, backend_kind, MAX_KINDS);
    search s;
    TRY(start_search(p, &s));
    for (size_t i = 0; i < s.folder_count; i++) {
        DIR *folder = opendir(s.folders[i]);
        if (!folder && status_errno_is_exhaustion())
            return fail_errno("cannot list %s", s.folders[i]);
        if (!folder)
            continue;
        deputy_status status = DEPUTY_OK;
        for (const struct dirent *file; status == DEPUTY_OK && (file = readdir(folder));)
            status = add_file(&s, file->d_name, *out, out_count);
        closedir(folder);
        TRY(status);
    }
    qsort(*out, *out_count, sizeof **out, compare_kinds);
    return DEPUTY_OK;
}

static bool has_alias(const backend_kind *kind, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = kind->aliases; *at; at += *at == ',') {
        size_t span = strcspn(at, ",");
        if (span == length && strncmp(at, name, length) == 0)
            return true;
        at += span;
    }
    return false;
}

static deputy_status fail_unknown(const char *name, const backend_kind *kinds, size_t count)
{
    char own[PATH_MAX];
    if (paths_installed("backends", own, sizeof own) != DEPUTY_OK)
        return fail(DEPUTY_UNAVAILABLE, "there is no backend \"%s\": %s", name, platform.when_lost);
    nearest meant = {0};
    char known[MESSAGE_SIZE / 2] = "";
    for (size_t i = 0; i < count; i++) {
        nearest_offer(&meant, name, kinds[i].name);
        size_t used = strlen(known);
        text_format(known + used, sizeof known - used, "%s%s", i ? ", " : "", kinds[i].name);
    }
    if (meant.word && meant.edits <= strlen(name) / 3 + 1)
        return fail(DEPUTY_UNAVAILABLE, "there is no backend \"%s\"; did you mean \"%s\"?", name,
                    meant.word);
    return fail(DEPUTY_UNAVAILABLE,
                "there is no backend \"%s\"; add its folder to DEPUTY_BACKEND_PATH (installed: %s)",
                name, count ? known : "none");
}

static deputy_status find_by_alias(const char *name, pool *p, backend_kind *out)
{
    backend_kind *kinds = NULL;
    size_t count = 0;
    TRY(registry_kinds(p, &kinds, &count));
    for (size_t i = 0; i < count; i++) {
        if (has_alias(&kinds[i], name)) {
            *out = kinds[i];
            return DEPUTY_OK;
        }
    }
    return fail_unknown(name, kinds, count);
}

deputy_status registry_find(const char *name, pool *p, backend_kind *out)
{
    search s;
    char path[PATH_MAX];
    TRY(start_search(p, &s));
    TRY(locate(&s, name, true, path) ? load_kind(&s, name, path, out)
                                     : find_by_alias(name, p, out));
    return out->problem ? fail(DEPUTY_UNAVAILABLE, "%s", out->problem) : DEPUTY_OK;
}

const char *registry_read_exclusive(const char *name, pool *p, bool *out)
{
    search s;
    char path[PATH_MAX];
    backend_kind kind = {.name = name, .path = path};
    *out = false;
    if (start_search(p, &s) != DEPUTY_OK ||
        (!locate(&s, name, true, path) && find_by_alias(name, p, &kind) != DEPUTY_OK))
        return name;
    bool is_manifest = strcmp(strrchr(kind.path, '.'), ".json") == 0;
    json_t *manifest = is_manifest ? json_load_file(kind.path, 0, NULL) : NULL;
    *out = json_is_true(json_object_get(manifest, "exclusive"));
    json_decref(manifest);
    return kind.name;
}

/* ---- Defaults -------------------------------------------------------------------------------- */

/* "openvino-gpu", for a kind's second and later arguments. */
static const char *name_with_argument(pool *p, const char *kind, const char *argument)
{
    char *name = pool_format(p, "%s-%s", kind, argument);
    for (char *c = name; c && *c; c++)
        *c = isalnum((unsigned char)*c) ? words_lower(*c) : '-';
    return name;
}

deputy_status registry_specs(const backend_kind *kind, const options *o, pool *p, backend_spec *out,
                             uint32_t room, uint32_t *out_count)
{
    *out_count = 0;
    char *list = pool_text(p, kind->default_arguments);
    for (char *argument; *out_count < room && (argument = strsep(&list, ","));) {
        const char *name = *out_count ? name_with_argument(p, kind->name, argument) : kind->name;
        if (!name)
            break;
        out[*out_count] = (backend_spec){.name = name, .kind = kind->name, .argument = argument};
        TRY(options_fill_spec(o, p, &out[(*out_count)++]));
    }
    return p->failed ? fail_memory() : DEPUTY_OK;
}

bool registry_is_engine_of(const char *kind, deputy_format format)
{
    return strcmp(kind, format_of(format)->engine) == 0;
}

deputy_status registry_defaults(const options *o, deputy_format format, pool *p,
                                const backend_spec **out, uint32_t *out_count)
{
    backend_spec *specs = POOL_NEW(p, backend_spec, MAX_BACKENDS - 1);
    *out = specs;
    *out_count = 0;
    backend_kind *kinds = NULL;
    size_t count = 0;
    TRY(registry_kinds(p, &kinds, &count));
    for (size_t i = 0; i < count; i++) {
        if (!(kinds[i].by_default && strcmp(kinds[i].name, "cpu") != 0) &&
            !registry_is_engine_of(kinds[i].name, format_other(format)))
            continue;
        uint32_t room = MAX_BACKENDS - 1 - *out_count, added = 0;
        TRY(registry_specs(&kinds[i], o, p, specs + *out_count, room, &added));
        if (!room)
            log_line(DEPUTY_LOG_WARNING,
                     "%s is not tried, since %d other backends come first; name those that you "
                     "want in the option `backends`",
                     kinds[i].name, MAX_BACKENDS - 1);
        *out_count += added;
    }
    return DEPUTY_OK;
}
