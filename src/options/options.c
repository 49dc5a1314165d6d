/* Options as they are given, and their layering. */
#include "options/options.h"

#include "base/text.h"
#include "journal/log.h"
#include "options/config.h"
#include "options/option_table.h"
#include "os/paths.h"
#include "os/platform.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "DEPUTY_"
#define MAX_SETTINGS 1024

/* Each overrides those before it. */
typedef enum layer {
    LAYER_UNUSED, /* A section of the config file that does not apply. */
    LAYER_CONFIG,
    LAYER_PROGRAM,
    LAYER_ENVIRONMENT,
    LAYER_FORCED,
} layer;

typedef struct setting {
    struct setting *next; /* An older one. */
    layer layer;
    char *value;
    char key[];
} setting;

struct deputy_options {
    setting *newest;
    size_t count;
};

/* ---- As given ---- */

static deputy_status add(deputy_options *all, const char *key, const char *value, layer from)
{
    if (all->count == MAX_SETTINGS)
        return fail(DEPUTY_INVALID, "there are over %d options", MAX_SETTINGS);
    const option_row *row = option_find(key);
    key = row ? row->key : key;
    setting *s = malloc(sizeof *s + strlen(key) + strlen(value) + 2);
    if (!s)
        return fail_memory();
    s->next = all->newest;
    s->layer = from;
    s->value = stpcpy(s->key, key) + 1;
    stpcpy(s->value, value);
    all->newest = s;
    all->count++;
    return DEPUTY_OK;
}

/* Drops what the newest setting replaces, so that a session can be reconfigured without end. */
static void drop_replaced(deputy_options *given)
{
    const setting *newest = given->newest;
    for (setting **link = &given->newest->next; *link; link = &(*link)->next) {
        setting *s = *link;
        if (s->layer == newest->layer && strcmp(s->key, newest->key) == 0) {
            *link = s->next;
            given->count--;
            free(s);
            return;
        }
    }
}

deputy_status given_create(deputy_options **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? DEPUTY_OK : fail_memory();
}

deputy_status given_merge(deputy_options *given, const deputy_options *changes)
{
    for (const setting *s = changes ? changes->newest : NULL; s; s = s->next) {
        TRY(add(given, s->key, s->value, s->layer));
        drop_replaced(given);
    }
    return DEPUTY_OK;
}

deputy_status given_copy(const deputy_options *given, deputy_options **out)
{
    TRY(given_create(out));
    deputy_status status = given_merge(*out, given);
    if (status != DEPUTY_OK) {
        given_destroy(*out);
        *out = NULL;
    }
    return status;
}

void given_destroy(deputy_options *given)
{
    while (given && given->newest) {
        setting *s = given->newest;
        given->newest = s->next;
        free(s);
    }
    free(given);
}

deputy_status given_set(deputy_options *given, const char *key, const char *value, bool forced)
{
    if (!key || !value)
        return fail(DEPUTY_INVALID, "an option needs a key and a value");
    TRY(option_check(key, value));
    TRY(add(given, key, value, forced ? LAYER_FORCED : LAYER_PROGRAM));
    drop_replaced(given);
    return DEPUTY_OK;
}

/* The setting in force for a key, or NULL. */
static const setting *find(const deputy_options *all, const char *key)
{
    const setting *best = NULL;
    for (const setting *s = all->newest; s; s = s->next)
        if (s->layer > (best ? best->layer : LAYER_UNUSED) && words_equal(s->key, key))
            best = s;
    return best;
}

const char *given_get(const deputy_options *given, const char *key)
{
    const setting *s = given ? find(given, key) : NULL;
    return s ? s->value : NULL;
}

/* ---- The environment and the config file ---- */

/* CACHE_DIR becomes cache_dir, and NAME__KEY name.key. A KEY in mixed case keeps its spelling. */
static void key_of_variable(const char *name, char *out)
{
    const char *split = strstr(name, "__");
    bool mixed = split && strpbrk(split, "abcdefghijklmnopqrstuvwxyz");
    for (const char *c = name; *c; c++) {
        bool dot = c[0] == '_' && c[1] == '_';
        *out++ = dot ? '.' : mixed && c > split ? *c : words_lower(*c);
        c += dot;
    }
    *out = '\0';
}

/* Other programs have DEPUTY_ variables too, so only a likely slip is remarked on. */
static void remark_on_slip(const char *variable, const char *key)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    nearest meant = option_nearest(key);
    if (meant.edits <= 1 + (strlen(key) > 8) && !atomic_flag_test_and_set(&said))
        log_line(DEPUTY_LOG_WARNING, "%s is not an option, and is ignored; did you mean %s?",
                 variable, meant.word);
}

static deputy_status add_environment(deputy_options *all)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char variable[256], key[sizeof variable];
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0)
            continue;
        text_format(variable, sizeof variable, "%.*s", (int)strcspn(*entry, "="), *entry);
        const char *value = platform_getenv(variable);
        if (!value || !value[0])
            continue;
        key_of_variable(variable + strlen(PREFIX), key);
        if (!strchr(key, '.') && !option_find(key)) {
            remark_on_slip(variable, key);
            continue;
        }
        TRY(status_context(option_check(key, value), "%s", variable));
        TRY(add(all, key, value, LAYER_ENVIRONMENT));
    }
    return DEPUTY_OK;
}

static deputy_status add_from_config(void *all, const char *key, const char *value, bool applies)
{
    if (!applies && !words_equal(key, "backends"))
        return DEPUTY_OK;
    return add(all, key, value, applies ? LAYER_CONFIG : LAYER_UNUSED);
}

static deputy_status apply(const deputy_options *all, const option_row *row, options *o)
{
    const char *value = given_get(all, row->key);
    return option_apply(row, value ? value : "", o);
}

static deputy_status add_config(deputy_options *all, const char *fingerprint, options *o)
{
    TRY(apply(all, option_find("config"), o));
    TRY(apply(all, option_find("device"), o));
    TRY(apply(all, option_find("model_name"), o));
    config_subject subject = {o->device, o->model_name, fingerprint};
    if (!o->config)
        return DEPUTY_OK;
    if (!o->config_text)
        TRY(config_load(o->config, &o->pool, &o->config_text));
    return config_read(o->config, o->config_text, &subject, add_from_config, all);
}

/* ---- NAME.KEY ---- */

/* A default backend is named after its kind, perhaps with _ or - and more behind it. */
static bool could_be_default(pool *p, const char *name)
{
    const char *folders[16];
    size_t count = paths_kind_folders(p, folders, COUNT_OF(folders));
    for (int length = (int)strlen(name); length > 0 && !p->failed; length--) {
        if (name[length] && name[length] != '_' && name[length] != '-')
            continue;
        char kind[NAME_MAX + 1], path[PATH_MAX];
        text_format(kind, sizeof kind, "%.*s", length, name);
        for (size_t i = 0; i < count; i++)
            if (paths_find_kind(folders[i], kind, true, path))
                return true;
    }
    return false;
}

/* A name from a list that was overridden still counts, or DEPUTY_BACKENDS=cpu would break a
 * program that sets options for its own backend. */
static deputy_status check_backend_name(const deputy_options *all, const setting *s, options *o)
{
    char name[64];
    text_format(name, sizeof name, "%.*s", (int)strcspn(s->key, "."), s->key);
    nearest meant = {0};
    nearest_offer(&meant, name, "cpu");
    for (const setting *list = all->newest; list; list = list->next) {
        const backend_spec *specs = NULL;
        uint32_t count = 0;
        if (strcmp(list->key, "backends") == 0)
            TRY(specs_parse(&o->pool, list->value, &specs, &count));
        for (uint32_t i = 0; i < count; i++)
            nearest_offer(&meant, name, specs[i].name);
    }
    const setting *named = o->backends_named ? find(all, "backends") : NULL;
    bool beside_list = named && named->layer == s->layer && s->layer != LAYER_ENVIRONMENT;
    if (meant.edits == 0 || (!beside_list && could_be_default(&o->pool, name)))
        return DEPUTY_OK;
    if (o->pool.failed)
        return fail_memory();
    return fail(DEPUTY_INVALID,
                "unknown option \"%.80s\"%s: no backend is named \"%s\"; name one so in the "
                "backends option, or did you mean \"%s%.80s\"?",
                s->key, s->layer == LAYER_ENVIRONMENT ? " in the environment" : "", name,
                meant.word, strchr(s->key, '.'));
}

/* A variable's name cannot show the case of a key, so another layer's spelling is preferred. */
static const char *spelling_of(const deputy_options *all, const setting *s)
{
    for (const setting *other = all->newest; other; other = other->next)
        if (s->layer == LAYER_ENVIRONMENT && other->layer != s->layer &&
            words_equal(other->key, s->key))
            return other->key;
    return s->key;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const deputy_option *)a)->key, ((const deputy_option *)b)->key);
}

static deputy_status gather_backend_options(const deputy_options *all, options *o)
{
    deputy_option *found = POOL_NEW(&o->pool, deputy_option, all->count);
    if (!found)
        return fail_memory();
    for (const setting *s = all->newest; s; s = s->next) {
        if (!strchr(s->key, '.') || find(all, s->key) != s)
            continue;
        TRY(check_backend_name(all, s, o));
        found[o->backend_option_count++] = (deputy_option){pool_text(&o->pool, spelling_of(all, s)),
                                                           pool_text(&o->pool, s->value)};
    }
    if (o->pool.failed)
        return fail_memory();
    qsort(found, o->backend_option_count, sizeof *found, compare_keys);
    o->backend_options = found;
    for (uint32_t i = 0; i < o->backend_count; i++)
        TRY(options_fill_spec(o, &o->pool, (backend_spec *)&o->backends[i]));
    return DEPUTY_OK;
}

deputy_status options_fill_spec(const options *o, pool *p, backend_spec *spec)
{
    deputy_option *own = POOL_NEW(p, deputy_option, o->backend_option_count);
    uint32_t count = 0;
    for (uint32_t i = 0; own && i < o->backend_option_count; i++) {
        const deputy_option *option = &o->backend_options[i];
        char name[64];
        int length = (int)strcspn(option->key, ".");
        if (words_equal(text_format(name, sizeof name, "%.*s", length, option->key), spec->name))
            own[count++] = (deputy_option){pool_text(p, option->key + length + 1),
                                           pool_text(p, option->value)};
    }
    if (!own || p->failed)
        return fail_memory();
    qsort(own, count, sizeof *own, compare_keys);
    spec->options = own;
    spec->option_count = count;
    return DEPUTY_OK;
}

/* ---- What they come to ---- */

static deputy_status resolve(deputy_options *all, const char *fingerprint, options *o)
{
    TRY(add_environment(all));
    TRY(add_config(all, fingerprint, o));
    o->texts = POOL_NEW(&o->pool, const char *, option_row_count);
    if (!o->texts)
        return fail_memory();
    for (size_t i = 0; i < option_row_count; i++) {
        const char *value = given_get(all, option_rows[i].key);
        char *text = value ? pool_text(&o->pool, value) : NULL;
        text = text ? words_trim(text) : NULL;
        o->texts[i] = text && text[0] ? text : option_rows[i].initial;
        TRY(apply(all, &option_rows[i], o));
    }
    TRY(gather_backend_options(all, o));
    if (o->planning == PLANNING_BACKGROUND && (o->strict || o->isolation == ISOLATION_NONE))
        o->planning = PLANNING_WAIT;
    o->cache_dir_named = o->cache_dir != NULL;
    if (!o->cache_dir)
        o->cache_dir = platform_cache_folder(&o->pool);
    else if (words_equal(o->cache_dir, "off"))
        o->cache_dir = NULL;
    return o->pool.failed ? fail_memory() : DEPUTY_OK;
}

deputy_status options_resolve(const deputy_options *given, const char *fingerprint, options **out)
{
    return options_resolve_with(given, fingerprint, NULL, out);
}

static void destroy(options *o)
{
    if (o)
        pool_free(&o->pool);
    free(o);
}

deputy_status options_resolve_with(const deputy_options *given, const char *fingerprint,
                                   const char *config_text, options **out)
{
    *out = NULL;
    deputy_options *all = NULL;
    TRY(given_copy(given, &all));
    options *o = calloc(1, sizeof *o);
    if (o && config_text)
        o->config_text = pool_text(&o->pool, config_text);
    deputy_status status = o ? resolve(all, fingerprint, o) : fail_memory();
    given_destroy(all);
    if (status != DEPUTY_OK) {
        destroy(o);
        return status;
    }
    o->references = 1;
    *out = o;
    return DEPUTY_OK;
}

static const char *text_in_force(const options *o, const option_row *row)
{
    if (row->offset == offsetof(options, cache_dir) && !o->cache_dir)
        return "off";
    static const char *const plannings[] = {"background", "wait", "off"};
    if (row->offset == offsetof(options, planning))
        return plannings[o->planning];
    if (row->kind == OPTION_PATH || row->kind == OPTION_LIBRARY)
        return *(const char *const *)((const char *)o + row->offset);
    return o->texts[row - option_rows];
}

deputy_status options_in_force(const options *o, deputy_options **out)
{
    TRY(given_create(out));
    deputy_status status = DEPUTY_OK;
    for (size_t i = 0; i < option_row_count && status == DEPUTY_OK; i++) {
        const char *text = text_in_force(o, &option_rows[i]);
        status = text ? add(*out, option_rows[i].key, text, LAYER_PROGRAM) : DEPUTY_OK;
    }
    for (uint32_t i = 0; i < o->backend_option_count && status == DEPUTY_OK; i++)
        status = add(*out, o->backend_options[i].key, o->backend_options[i].value, LAYER_PROGRAM);
    if (status != DEPUTY_OK) {
        given_destroy(*out);
        *out = NULL;
    }
    return status;
}

const options *options_retain(const options *o)
{
    ((options *)o)->references++;
    return o;
}

void options_release(const options *o)
{
    options *own = (options *)o;
    if (own && --own->references == 0)
        destroy(own);
}
