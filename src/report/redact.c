#include "report/redact.h"

#include "base/text.h"

#include <fnmatch.h>
#include <limits.h>
#include <pwd.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A shorter value is too like an ordinary word or number to be found in a message. */
#define LEAST_OPTION 4
#define LEAST_VARIABLE 8
/* So much of a value counts wherever it stands, since messages are cut short and run together. */
#define TELLING_LENGTH 12
#define PATH_ENDS ":;,\"'`()[]{}<>|=\t\n"

typedef struct secret {
    const char *text, *label;
    size_t length;
    struct secret *next;
} secret;

#define HEX "[0-9A-Fa-f]"

static const struct {
    const char *pattern, *label;
    bool fits_versions;
} looks[] = {
    {"^[A-Za-z][A-Za-z0-9+.-]*://[^ \"'<>]*", "<url>", false},
    {"^[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(\\.[A-Za-z0-9-]+)*", "<address>", false},
    {"^" HEX "{1,4}(:" HEX "{0,4}){3,7}", "<address>", false},
    {"^([0-9]{1,3}\\.){3}[0-9]{1,3}", "<address>", true},
    {"^" HEX "{8}(-?" HEX "{4}){2,}" HEX "*", "<id>", true},
};

struct redactor {
    pool pool;
    secret *secrets;
    regex_t patterns[COUNT_OF(looks)];
    size_t pattern_count;
};

/* ---- Known values --------------------------------------------------------------------------- */

static void learn(redactor *r, const char *text, size_t least, const char *label)
{
    secret *s = text && label && strlen(text) >= least ? POOL_NEW(&r->pool, secret, 1) : NULL;
    if (!s)
        return;
    *s = (secret){pool_text(&r->pool, text), label, strlen(text), r->secrets};
    r->secrets = s;
}

static void learn_names(redactor *r)
{
    char room[4096], host[256] = "";
    struct passwd entry, *user = NULL;
    if (getpwuid_r(getuid(), &entry, room, sizeof room, &user) == 0 && user) {
        learn(r, user->pw_name, 1, "<user>");
        learn(r, user->pw_dir, 2, "<path>");
        learn(r, strsep(&user->pw_gecos, ","), 1, "<user>");
    }
    learn(r, getenv("USER"), 1, "<user>");
    learn(r, getenv("LOGNAME"), 1, "<user>");
    learn(r, getenv("SUDO_USER"), 1, "<user>");
    gethostname(host, sizeof host - 1);
    learn(r, host, 1, "<host>");
    host[strcspn(host, ".")] = '\0';
    learn(r, host, 1, "<host>");
    learn(r, getcwd(room, sizeof room), 2, "<path>");
}

/* The list of backends is left to learn_options, or the name of a kind would go too. */
static void learn_environment(redactor *r)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (strchr(*entry, '=') && strncmp(*entry, "DEPUTY_BACKENDS=", 16) != 0)
            learn(r, strchr(*entry, '=') + 1, LEAST_VARIABLE, "<variable>");
}

static void learn_options(redactor *r, const options *o)
{
    for (uint32_t i = 0; i < o->backend_option_count; i++)
        learn(r, o->backend_options[i].value, LEAST_OPTION, "<option>");
    for (uint32_t i = 0; i < o->backend_count; i++) {
        const backend_spec *spec = &o->backends[i];
        if (strcmp(spec->name, spec->kind) != 0)
            learn(r, spec->name, LEAST_OPTION, pool_format(&r->pool, "<backend %u>", i + 1));
        if (strchr(spec->argument, '/'))
            learn(r, spec->argument, 2, "<path>");
    }
}

deputy_status redactor_create(const options *o, redactor **out)
{
    redactor *r = *out = calloc(1, sizeof *r);
    if (!r)
        return fail_memory();
    learn_environment(r);
    learn_options(r, o);
    learn_names(r);
    while (r->pattern_count < COUNT_OF(looks) &&
           !regcomp(&r->patterns[r->pattern_count], looks[r->pattern_count].pattern, REG_EXTENDED))
        r->pattern_count++;
    if (!r->pool.failed && r->pattern_count == COUNT_OF(looks))
        return DEPUTY_OK;
    redactor_destroy(r);
    *out = NULL;
    return fail_memory();
}

void redactor_destroy(redactor *r)
{
    if (!r)
        return;
    while (r->pattern_count)
        regfree(&r->patterns[--r->pattern_count]);
    pool_free(&r->pool);
    free(r);
}

/* ---- Text ----------------------------------------------------------------------------------- */

typedef struct match {
    size_t length; /* 0 if there is none. */
    const char *label;
} match;

static bool is_in_word(char c)
{
    return (c >= '0' && c <= '9') || (words_lower(c) >= 'a' && words_lower(c) <= 'z');
}

static match match_secret(const redactor *r, const char *at, bool starts_word)
{
    match longest = {0};
    for (const secret *s = r->secrets; s; s = s->next) {
        size_t same = 0;
        while (same < s->length && words_lower(at[same]) == words_lower(s->text[same]))
            same++;
        bool is_word = same == s->length && starts_word && !is_in_word(at[same]);
        if ((is_word || same >= TELLING_LENGTH) && same > longest.length)
            longest = (match){same, s->label};
    }
    return longest;
}

static match match_look(const redactor *r, const char *at, bool in_version)
{
    regmatch_t found;
    for (size_t i = 0; i < COUNT_OF(looks); i++)
        if (!(in_version && looks[i].fits_versions) && !regexec(&r->patterns[i], at, 1, &found, 0))
            return (match){(size_t)found.rm_eo, looks[i].label};
    return (match){0};
}

/* One slash between two plain words, as in the name of a target, makes no path. A version
 * may name a branch, with any number of them. */
static bool starts_path(const char *at, bool in_version)
{
    const char *end = at + strcspn(at, " " PATH_ENDS);
    const char *slash = memchr(at, '/', (size_t)(end - at));
    if (!slash || slash + 1 == end)
        return false;
    const char *mark = strpbrk(slash + 1, "/.");
    return strspn(at, ".~") == (size_t)(slash - at) || (!in_version && mark && mark + 1 < end);
}

/* A folder's name may have spaces, so a path goes on to the last word that has a slash. */
static size_t path_length(const char *at, size_t known)
{
    const char *stop = at + known + strcspn(at + known, PATH_ENDS);
    const char *slash = memrchr(at, '/', (size_t)(stop - at));
    const char *from = slash > at + known ? slash : at + known;
    return (size_t)(from - at) + strcspn(from, " " PATH_ENDS);
}

/* The kernel's names are the same on every such board, and those of libraries and their sources say
 * whose code failed. */
static void write_path(const redactor *r, const char *at, size_t length, FILE *out)
{
    static const char *const kernels[] = {"/dev/", "/sys/"};
    static const char *const telling[] = {"/lib*.so", "/lib*.so.[0-9]*", "/*.[ch]", "/*.cc",
                                          "/*.[ch]pp"};
    char path[PATH_MAX];
    text_format(path, sizeof path, "%.*s", (int)length, at);
    const char *kept = "", *name = strrchr(path, '/');
    for (size_t i = 0; name && i < COUNT_OF(telling); i++)
        kept = fnmatch(telling[i], name, 0) == 0 ? name : kept;
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if (!strncmp(path, kernels[i], strlen(kernels[i])) && !strpbrk(path, " ") &&
            !strstr(path, "..") && strncmp(path, "/dev/shm", 8) != 0)
            kept = path;
    if (kept != path)
        fputs("<path>", out);
    for (const char *c = kept; *c;) {
        match m = match_secret(r, c, c > kept && !is_in_word(c[-1]));
        fprintf(out, "%.*s", m.length ? INT_MAX : 1, m.length ? m.label : c);
        c += m.length ? m.length : 1;
    }
}

static void write_redacted(const redactor *r, const char *text, bool is_version, FILE *out)
{
    for (const char *at = text; *at;) {
        bool starts_word = at == text || !is_in_word(at[-1]);
        match known = match_secret(r, at, starts_word);
        match look = starts_word ? match_look(r, at, is_version) : (match){0};
        match m = look.length > known.length ? look : known;
        if (!look.length && starts_word && starts_path(at, is_version)) {
            m.length = path_length(at, known.length);
            write_path(r, at, m.length, out);
        } else if (m.length) {
            fputs(m.label, out);
        } else {
            fputc(*at, out);
        }
        at += m.length ? m.length : 1;
    }
}

/* NULL if out of memory. */
static json_t *redacted(const redactor *r, const char *text, bool is_version)
{
    char *changed = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&changed, &bytes);
    if (!out)
        return NULL;
    write_redacted(r, text, is_version, out);
    bool failed = ferror(out);
    json_t *string = fclose(out) == 0 && !failed ? text_json(changed) : NULL;
    free(changed);
    return string;
}

/* ---- JSON ----------------------------------------------------------------------------------- */

/* An option whose value is "int8" must not change a case's name. */
static bool holds_own_words(const char *key)
{
    static const char *const keys[] = {
        "case",   "cases", "check", "outcome", "code",      "filter",      "op",
        "format", "type",  "types", "formats", "precision", "device_kind", "source",
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

static deputy_status redact_keys(const redactor *r, json_t *object)
{
    json_t *renamed = json_object(), *item;
    const char *key;
    bool failed = !renamed;
    json_object_foreach (object, key, item) {
        json_t *name = redacted(r, key, false);
        failed |= json_object_set(renamed, json_string_value(name), item) != 0;
        json_decref(name);
    }
    json_object_clear(object);
    return json_object_update_new(object, renamed) || failed ? fail_memory() : DEPUTY_OK;
}

/* A backend chooses the keys under `extension`, and a report has the names of targets as keys. */
static deputy_status redact_under(const redactor *r, const char *key, bool is_foreign,
                                  json_t *value)
{
    if (json_is_string(value) && (is_foreign || !holds_own_words(key))) {
        json_t *string = redacted(r, json_string_value(value), strcmp(key, "version") == 0);
        bool failed = json_string_set(value, json_string_value(string)) != 0;
        json_decref(string);
        return failed ? fail_memory() : DEPUTY_OK;
    }
    is_foreign |= strcmp(key, "extension") == 0;
    const char *inner_key;
    size_t i;
    json_t *item;
    json_array_foreach (value, i, item)
        TRY(redact_under(r, json_is_object(item) ? "" : key, is_foreign, item));
    json_object_foreach (value, inner_key, item)
        TRY(redact_under(r, inner_key, is_foreign, item));
    bool has_names = is_foreign || strcmp(key, "targets") == 0 || strcmp(key, "node_times") == 0;
    return json_is_object(value) && has_names ? redact_keys(r, value) : DEPUTY_OK;
}

deputy_status redact_json(const redactor *r, json_t *value)
{
    return redact_under(r, "", false, value);
}
