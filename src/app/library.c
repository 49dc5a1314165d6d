/* The parts of deputy.h that need no model: options, memory, the backends and the cache. */
#include "app/arguments.h"

#include "graph/tensor.h"
#include "journal/log.h"
#include "options/option_table.h"
#include "os/shared_memory.h"
#include "report/backends.h"
#include "store/store.h"

#include <stdlib.h>

const char *deputy_version(void)
{
    return DEPUTY_VERSION;
}

const char *deputy_status_name(deputy_status status)
{
    return status_name(status);
}

const char *deputy_type_name(deputy_type type)
{
    return type_name(type);
}

const char *deputy_message(void)
{
    return status_message();
}

void deputy_set_log_callback(deputy_log_callback *callback, void *user)
{
    log_set_sink(callback, user);
}

void deputy_free(void *data)
{
    free(data);
}

deputy_status deputy_options_create(deputy_options **out)
{
    REQUIRE_OUT(out);
    return given_create(out);
}

void deputy_options_destroy(deputy_options *given)
{
    given_destroy(given);
}

static deputy_status set_option(deputy_options *given, const char *key, const char *value,
                                bool forced)
{
    if (!given || !key || !value)
        return fail(DEPUTY_INVALID, "the options, the key or the value is NULL");
    return given_set(given, key, value, forced);
}

deputy_status deputy_options_set(deputy_options *given, const char *key, const char *value)
{
    return set_option(given, key, value, false);
}

deputy_status deputy_options_force(deputy_options *given, const char *key, const char *value)
{
    return set_option(given, key, value, true);
}

const char *deputy_options_get(const deputy_options *given, const char *key)
{
    return key ? given_get(given, key) : NULL;
}

deputy_status deputy_options_resolve(const deputy_options *given, deputy_options **out)
{
    REQUIRE_OUT(out);
    options *o;
    TRY(options_resolve(given, NULL, &o));
    deputy_status status = options_in_force(o, out);
    options_release(o);
    return status;
}

deputy_status deputy_option_describe(size_t index, deputy_option_info *out)
{
    REQUIRE(out);
    if (index >= option_row_count)
        return fail(DEPUTY_NOT_FOUND, "there are only %zu options", option_row_count);
    const option_row *row = &option_rows[index];
    deputy_option_kind kind = row->kind == OPTION_SWITCH     ? DEPUTY_OPTION_SWITCH
                              : row->kind >= OPTION_BACKENDS ? DEPUTY_OPTION_LIST
                                                             : DEPUTY_OPTION_VALUE;
    *out = (deputy_option_info){row->key, kind, row->values, row->help, row->initial};
    return DEPUTY_OK;
}

deputy_status deputy_memory_create(size_t bytes, deputy_memory **out)
{
    REQUIRE_OUT(out);
    shared_memory *memory;
    TRY(shared_memory_create(bytes, true, &memory));
    *out = (deputy_memory *)memory;
    return DEPUTY_OK;
}

deputy_status deputy_memory_import(int descriptor, size_t offset, size_t bytes, deputy_memory **out)
{
    REQUIRE_OUT(out);
    shared_memory *memory;
    TRY(shared_memory_import(descriptor, offset, bytes, &memory));
    *out = (deputy_memory *)memory;
    return DEPUTY_OK;
}

void *deputy_memory_data(const deputy_memory *memory)
{
    return memory ? ((const shared_memory *)memory)->data : NULL;
}

void deputy_memory_free(deputy_memory *memory)
{
    shared_memory_free((shared_memory *)memory);
}

/* Takes the list. */
static deputy_status dump(json_t *list, char **out)
{
    *out = json_dumps(list, JSON_INDENT(2));
    json_decref(list);
    return *out ? DEPUTY_OK : fail_memory();
}

static deputy_status resolve(const deputy_options *given, options **out)
{
    TRY(options_resolve(given, NULL, out));
    log_set_level((*out)->log_level);
    return DEPUTY_OK;
}

deputy_status deputy_list_backends(const deputy_options *given, char **out)
{
    REQUIRE_OUT(out);
    options *o;
    inventory all;
    TRY(resolve(given, &o));
    deputy_status status = inventory_take(o, &all);
    if (status == DEPUTY_OK)
        status = report_inventory(&all, out);
    pool_free(&all.pool);
    options_release(o);
    return status;
}

deputy_status deputy_conform(const deputy_options *given, const char *cases,
                             const char *known_faults, char **out)
{
    REQUIRE_OUT(out);
    options *o;
    conformance found;
    TRY(resolve(given, &o));
    const conformance_terms terms = {.cases = cases, .known_path = known_faults};
    deputy_status status = conformance_run(o, &terms, &found);
    options_release(o);
    if (status == DEPUTY_OK)
        status = report_conformance(&found, out);
    conformance_free(&found);
    return status;
}

deputy_status deputy_profile(const deputy_options *given, char **out)
{
    REQUIRE_OUT(out);
    options *o;
    device_profile *profile;
    TRY(resolve(given, &o));
    deputy_status status = profile_measure(o, &profile);
    options_release(o);
    TRY(status);
    status = report_device_profile(profile, out);
    free(profile);
    return status;
}

/* The store is NULL, and holds nothing, where the options turn the cache off. */
static deputy_status open_cache(const deputy_options *given, store **out)
{
    options *o;
    *out = NULL;
    TRY(resolve(given, &o));
    size_t max_bytes = (size_t)(o->cache_mb * 1024 * 1024);
    deputy_status status =
        o->cache_dir ? store_open(o->cache_dir, max_bytes, NULL, out) : DEPUTY_OK;
    options_release(o);
    return status;
}

deputy_status deputy_cache_list(const deputy_options *given, char **out)
{
    REQUIRE_OUT(out);
    store *cache;
    json_t *list;
    TRY(open_cache(given, &cache));
    deputy_status status = store_list(cache, &list);
    store_close(cache);
    return status == DEPUTY_OK ? dump(list, out) : status;
}

deputy_status deputy_cache_clear(const deputy_options *given)
{
    store *cache;
    TRY(open_cache(given, &cache));
    deputy_status status = store_clear(cache);
    store_close(cache);
    return status;
}
