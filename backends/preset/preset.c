/* Serves the manifests in data/presets/: each is `delegate` or `provider` with a vendor's names. */
#include "preset.h"

#include <private/braces.h>
#include <private/placeholders.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct preset {
    json_t *manifest;
    json_t *given;   /* The user's options, as the vendor spells them. */
    json_t *options; /* The manifest's in their order, and then the user's others. */
    const char *device_kind;
    const deputy_backend_table *table;
    void *inner;
    compiler compiler;
} preset;

typedef struct held_slice {
    const preset *preset;
    void *inner;
    void *model; /* What the compiler made, if it ran. */
    size_t bytes;
} held_slice;

/* ---- Opening --------------------------------------------------------------------------------- */

static int fold(char c)
{
    return c == '-' || c == '.' ? '_' : (c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool is_spelled_alike(const char *a, const char *b)
{
    while (*a && fold(*a) == fold(*b))
        a++, b++;
    return !*a && !*b;
}

/* A key from the environment has lost its case and its hyphens. One that is not listed may be from
 * a newer release of the vendor's, so it is passed on. */
static const char *vendors_spelling(const preset *p, const char *name, const char *key)
{
    const json_t *keys = json_object_get(p->manifest, "keys");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *known = json_string_value(json_array_get(keys, i));
        if (known && is_spelled_alike(known, key))
            return known;
    }
    core->log(DEPUTY_LOG_WARNING, "%s.%s is not among this vendor's known options; passing it on",
              name, key);
    return key;
}

static deputy_status read_given(preset *p, const deputy_open_arguments *arguments,
                                const char **out_compiler)
{
    p->given = json_object();
    for (uint32_t i = 0; i < arguments->option_count; i++) {
        const deputy_option *option = &arguments->options[i];
        if (strcmp(option->key, "compiler") == 0)
            *out_compiler = option->value;
        else if (json_object_set_new(p->given, vendors_spelling(p, arguments->name, option->key),
                                     json_string_nocheck(option->value)) != 0)
            return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    }
    return DEPUTY_OK;
}

/* `more` may be missing from the manifest. */
static bool add_options(preset *p, json_t *more)
{
    return !json_is_object(more) || json_object_update(p->options, more) == 0;
}

static bool add_slice_keys(preset *p)
{
    const json_t *keyed = json_object_get(p->manifest, "keyed");
    bool added = true;
    for (void *at = json_object_iter(p->options); at; at = json_object_iter_next(p->options, at)) {
        const char *key = json_object_iter_key(at), *value = preset_text_at(p->options, key);
        if (preset_list_holds(keyed, key))
            added &=
                json_object_iter_set_new(
                    p->options, at, json_pack("s+", value, placeholders_key_suffix(value))) == 0;
    }
    return added;
}

/* `variant` is one of the manifest's, or NULL. */
static deputy_status merge_options(preset *p, const json_t *variant)
{
    json_decref(p->options);
    p->options = json_object();
    bool merged = p->options && add_options(p, json_object_get(p->manifest, "options")) &&
                  add_options(p, json_object_get(variant, "options"));
    const json_t *implied = json_object_get(p->manifest, "implies");
    for (void *at = json_object_iter(p->given); at; at = json_object_iter_next(p->given, at))
        merged = merged && add_options(p, json_object_get(implied, json_object_iter_key(at)));
    return merged && add_options(p, p->given) && add_slice_keys(p)
               ? DEPUTY_OK
               : core->fail(DEPUTY_NO_MEMORY, "out of memory");
}

static bool user_allows(const preset *p, const json_t *variant)
{
    json_t *wanted = json_object_get(variant, "options");
    for (void *at = json_object_iter(wanted); at; at = json_object_iter_next(wanted, at)) {
        const json_t *given = json_object_get(p->given, json_object_iter_key(at));
        if (given && !json_equal(given, json_object_iter_value(at)))
            return false;
    }
    return true;
}

/* Tries the user's argument, or else each of the manifest's. A failure other than absence, such as
 * a library that finds no device, is the one to tell. */
static deputy_status open_first(preset *p, deputy_open_arguments inner)
{
    if (inner.argument[0])
        return p->table->open(&inner, &p->inner);
    const json_t *listed = json_object_get(p->manifest, "arguments");
    char problem[800] = "the manifest lists no \"arguments\"";
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *wanted = json_string_value(json_array_get(listed, i));
        glob_t found = {0};
        bool on_disk = wanted && wanted[0] == '/' && braces_glob(wanted, &found);
        inner.argument = on_disk ? found.gl_pathv[0] : wanted;
        bool worth_trying = wanted && (on_disk || wanted[0] != '/' || i == 0);
        deputy_status status = worth_trying ? p->table->open(&inner, &p->inner) : DEPUTY_NOT_FOUND;
        globfree(&found);
        if (status == DEPUTY_OK)
            return DEPUTY_OK;
        if (i == 0 || on_disk)
            snprintf(problem, sizeof problem, "%s", core->message());
    }
    p->inner = NULL;
    const char *fix = preset_text_at(p->manifest, "fix");
    if (fix[0] && strncmp(problem, "cannot load", 11) == 0 && strrchr(problem, ';'))
        *strrchr(problem, ';') = '\0'; /* The general advice gives way to the vendor's. */
    return core->fail(DEPUTY_UNAVAILABLE, "%s%s%s", problem, fix[0] ? "; " : "", fix);
}

static deputy_status open_variant(preset *p, const deputy_open_arguments *arguments,
                                  const json_t *variant)
{
    TRY(merge_options(p, variant));
    p->device_kind = preset_text_at(variant ? variant : p->manifest, "device_kind");
    deputy_option *list = calloc(json_object_size(p->options) + 1, sizeof *list);
    if (!list)
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    deputy_open_arguments inner = *arguments;
    inner.manifest = NULL;
    inner.options = list;
    inner.option_count = 0;
    for (void *at = json_object_iter(p->options); at; at = json_object_iter_next(p->options, at)) {
        const char *key = json_object_iter_key(at);
        list[inner.option_count++] = (deputy_option){key, preset_text_at(p->options, key)};
    }
    deputy_status status = open_first(p, inner);
    free(list);
    return status;
}

static deputy_status open_inner(preset *p, const deputy_open_arguments *arguments)
{
    const char *program = NULL;
    TRY(read_given(p, arguments, &program));
    TRY(core->find_backend(preset_text_at(p->manifest, "over"), &p->table));
    const json_t *variants = json_object_get(p->manifest, "try_first");
    bool is_open = false;
    for (size_t i = 0; i < json_array_size(variants) && !is_open; i++) {
        const json_t *variant = json_array_get(variants, i);
        is_open = user_allows(p, variant) && open_variant(p, arguments, variant) == DEPUTY_OK;
    }
    if (!is_open)
        TRY(open_variant(p, arguments, NULL));
    json_t *about = json_object_get(p->manifest, "compiler");
    if (about && program && json_object_set_new(about, "program", json_string_nocheck(program))) {
        p->table->close(p->inner);
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    }
    compiler_open(&p->compiler, about);
    return DEPUTY_OK;
}

static void free_preset(preset *p)
{
    json_decref(p->options);
    json_decref(p->given);
    json_decref(p->manifest);
    free(p);
}

static deputy_status open_preset(const deputy_open_arguments *arguments, void **out)
{
    core = arguments->core;
    if (!arguments->manifest)
        return core->fail(DEPUTY_UNAVAILABLE, "it only serves the kinds that manifests define");
    preset *p = calloc(1, sizeof *p);
    if (!p)
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    p->manifest = json_load_file(arguments->manifest, 0, NULL);
    deputy_status status = p->manifest
                               ? open_inner(p, arguments)
                               : core->fail(DEPUTY_FAILED, "cannot read %s", arguments->manifest);
    if (status == DEPUTY_OK)
        *out = p;
    else
        free_preset(p);
    return status;
}

static void close_preset(void *backend)
{
    preset *p = backend;
    p->table->close(p->inner);
    free_preset(p);
}

static deputy_status capabilities(void *backend, deputy_capabilities *out)
{
    const preset *p = backend;
    TRY(p->table->capabilities(p->inner, out));
    out->features &= DEPUTY_RUNS;
    out->features |= p->compiler.about ? DEPUTY_SAVES : 0;
    if (p->compiler.version[0]) {
        char own[sizeof out->version];
        memcpy(own, out->version, sizeof own);
        snprintf(out->version, sizeof out->version, "%s; %s", p->compiler.version, own);
    }
    const char *kind = p->device_kind;
    out->device_kind = strcmp(kind, "cpu") == 0   ? DEPUTY_DEVICE_CPU
                       : strcmp(kind, "gpu") == 0 ? DEPUTY_DEVICE_GPU
                                                  : DEPUTY_DEVICE_NPU;
    return DEPUTY_OK;
}

/* ---- Slices ---------------------------------------------------------------------------------- */

static deputy_status accept_nodes(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    const preset *p = backend;
    if (!p->compiler.about)
        return p->table->accept(p->inner, slice, out);
    compiler_judge(&p->compiler, slice->graph, out);
    return DEPUTY_OK;
}

/* Takes the model, which is NULL where the slice goes to the vendor as it is. */
static deputy_status hold(const preset *p, const deputy_slice *slice, void *model, size_t bytes,
                          void **out)
{
    held_slice *held = malloc(sizeof *held);
    deputy_status status = DEPUTY_NO_MEMORY;
    if (!held) {
        core->fail(status, "out of memory");
    } else if (model && !p->table->load) {
        status = core->fail(DEPUTY_UNSUPPORTED, "%s takes no compiled model", p->table->kind);
    } else {
        *held = (held_slice){.preset = p, .model = model, .bytes = bytes};
        status = model ? p->table->load(p->inner, slice, model, bytes, &held->inner)
                       : p->table->compile(p->inner, slice, &held->inner);
    }
    if (status != DEPUTY_OK) {
        free(model);
        free(held);
        return status;
    }
    *out = held;
    return DEPUTY_OK;
}

static deputy_status compile(void *backend, const deputy_slice *slice, void **out)
{
    const preset *p = backend;
    bool is_made = true;
    for (uint32_t n = 0; n < slice->graph->node_count; n++)
        is_made = is_made && compiler_has_made(&p->compiler, &slice->graph->nodes[n]);
    void *model = NULL;
    size_t bytes = 0;
    if (p->compiler.about)
        TRY(is_made ? core->write_model(slice->graph, &model, &bytes)
                    : compiler_run(&p->compiler, slice->graph, &model, &bytes));
    return hold(p, slice, model, bytes, out);
}

static deputy_status copy_model(const void *model, size_t bytes, void **out)
{
    *out = aligned_alloc(64, (bytes + 64) & ~(size_t)63);
    if (!*out)
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    memcpy(*out, model, bytes);
    return DEPUTY_OK;
}

static deputy_status save(void *compiled, void **out_blob, size_t *out_bytes)
{
    const held_slice *held = compiled;
    *out_bytes = held->bytes;
    return copy_model(held->model, held->bytes, out_blob);
}

static deputy_status load(void *backend, const deputy_slice *slice, const void *blob, size_t bytes,
                          void **out)
{
    void *model = NULL;
    TRY(copy_model(blob, bytes, &model));
    return hold(backend, slice, model, bytes, out);
}

static deputy_status run(void *compiled, deputy_call *call)
{
    const held_slice *held = compiled;
    return held->preset->table->run(held->inner, call);
}

static void release(void *compiled)
{
    held_slice *held = compiled;
    held->preset->table->release(held->inner);
    free(held->model);
    free(held);
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "preset",
        .open = open_preset,
        .close = close_preset,
        .capabilities = capabilities,
        .accept = accept_nodes,
        .compile = compile,
        .run = run,
        .release = release,
        .save = save,
        .load = load,
    };
    return &table;
}
