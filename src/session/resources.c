#include "session/resources.h"

#include "backend/registry.h"
#include "os/system.h"

#include <stdlib.h>

struct resources {
    journal *journal;
    deputy_format format;
    const void *host_api;
    backend *cpu;
    atomic_bool weights_are_private;

    /* The lock guards the filling in of the rest, which anyone may read once the count is set. */
    pthread_mutex_t lock;
    atomic_int backend_count;
    pool pool;
    backend_spec specs[MAX_BACKENDS];
    store *_Atomic store;
    bundle *bundle;
};

deputy_status resources_create(journal *j, deputy_format format, const void *host_api,
                               resources **out)
{
    resources *r = *out = calloc(1, sizeof *r);
    if (!r)
        return fail_memory();
    r->journal = j;
    r->format = format;
    r->host_api = host_api;
    pthread_mutex_init(&r->lock, NULL);
    return DEPUTY_OK;
}

void resources_destroy(resources *r)
{
    if (!r)
        return;
    backend_close(r->cpu);
    store_close(r->store);
    bundle_destroy(r->bundle);
    pool_free(&r->pool);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

static deputy_status make_cpu_spec(const options *o, pool *p, backend_spec *out)
{
    *out = (backend_spec){.name = "cpu", .kind = "cpu", .argument = ""};
    return options_fill_spec(o, p, out);
}

deputy_status resources_open_cpu(resources *r, const options *o)
{
    if (r->cpu)
        return DEPUTY_OK;
    pool p = {0};
    backend_spec spec;
    backend_settings in_process = {.spec = &spec,
                                   .formats = 1U << r->format,
                                   .serving = true,
                                   .litert_library = o->litert_library,
                                   .onnxruntime_library = o->onnxruntime_library,
                                   .host_api = r->host_api};
    deputy_status status = make_cpu_spec(o, &p, &spec);
    if (status == DEPUTY_OK)
        status = backend_open(&in_process, NO_LIMIT, &r->cpu);
    pool_free(&p);
    return status;
}

backend *resources_cpu(const resources *r)
{
    return r->cpu;
}

void resources_keep_weights_private(resources *r)
{
    r->weights_are_private = true;
}

bool resources_weights_are_private(const resources *r)
{
    return r->weights_are_private;
}

static deputy_status list_specs(const options *o, deputy_format format, pool *p,
                                backend_spec *specs, uint32_t *out_count)
{
    const backend_spec *others = o->backends;
    uint32_t count = o->backend_count;
    TRY(make_cpu_spec(o, p, &specs[CPU]));
    if (!o->backends_named)
        TRY(registry_defaults(o, format, p, &others, &count));
    for (uint32_t i = 0; i < count; i++)
        specs[i + 1] = others[i];
    *out_count = count + 1;
    return DEPUTY_OK;
}

static deputy_status open_store_locked(resources *r, const options *o)
{
    store *opened = NULL;
    if (r->store || !o->cache_dir)
        return DEPUTY_OK;
    TRY(store_open(o->cache_dir, (size_t)fmin(o->cache_mb * 1048576, 1e18), r->journal, &opened));
    r->store = opened;
    return DEPUTY_OK;
}

deputy_status resources_open_store(resources *r, const options *o)
{
    pthread_mutex_lock(&r->lock);
    deputy_status status = open_store_locked(r, o);
    pthread_mutex_unlock(&r->lock);
    return status;
}

static deputy_status open_locked(resources *r, const options *o)
{
    uint32_t count = 0;
    TRY(list_specs(o, r->format, &r->pool, r->specs, &count));
    TRY(open_store_locked(r, o));
    if (o->bundle && bundle_read(o->bundle, &r->bundle) != DEPUTY_OK)
        journal_event(r->journal, DEPUTY_LOG_WARNING, "bundle_refused", NULL,
                      "the bundle is not used: %s", status_message());
    r->backend_count = (int)count;
    return DEPUTY_OK;
}

deputy_status resources_open(resources *r, const options *o)
{
    pthread_mutex_lock(&r->lock);
    deputy_status status = r->backend_count ? DEPUTY_OK : open_locked(r, o);
    pthread_mutex_unlock(&r->lock);
    return status;
}

int resources_backend_count(const resources *r)
{
    return r->backend_count;
}

const char *resources_backend_name(const resources *r, int b)
{
    return r->specs[b].name;
}

store *resources_store(const resources *r)
{
    return r->store;
}

hash resources_workers_key(const resources *r, const options *o)
{
    const int64_t facts[] = {r->format, o->isolation, o->planning == PLANNING_BACKGROUND,
                             o->isolation == ISOLATION_NONE ? (intptr_t)r : 0};
    hash h = hash_bytes(HASH_START, facts, sizeof facts);
    h = hash_text(hash_text(h, o->litert_library), o->onnxruntime_library);
    for (const backend_spec *spec = r->specs; spec < r->specs + r->backend_count; spec++) {
        h = hash_text(hash_text(hash_text(h, spec->name), spec->kind), spec->argument);
        for (uint32_t i = 0; i < spec->option_count; i++)
            h = hash_text(hash_text(h, spec->options[i].key), spec->options[i].value);
    }
    return h;
}

backend_set resources_backends(const resources *r, const options *o, purpose use)
{
    bool cpu_is_here = use == FOR_SERVING || o->isolation == ISOLATION_NONE;
    return (backend_set){.purpose = use,
                         .specs = r->specs,
                         .count = (uint32_t)r->backend_count,
                         .borrowed_cpu = cpu_is_here ? r->cpu : NULL};
}

environment resources_environment(const resources *r, const options *o, int threads,
                                  const atomic_bool *cancelled)
{
    store *cache = resources_store(r);
    return (environment){
        .options = o,
        .journal = r->journal,
        .store = cache,
        .slice_store = r->weights_are_private && !o->cache_dir_named ? NULL : cache,
        .bundle = r->backend_count ? r->bundle : NULL,
        .host_api = r->host_api,
        .threads = threads,
        .cancelled = cancelled,
        .deadline = NEVER,
    };
}

deputy_status resources_check_backends(const resources *r, const options *o)
{
    if (!o->strict || !o->backend_count || o->policy == POLICY_CPU)
        return DEPUTY_OK;
    pool p = {0};
    backend_spec specs[MAX_BACKENDS];
    backend_set set = {.purpose = FOR_TUNING, .specs = specs};
    environment env = resources_environment(r, o, 1, NULL);
    target_table *table = POOL_NEW(&p, target_table, 1);
    deputy_status status = table ? list_specs(o, r->format, &p, specs, &set.count) : fail_memory();
    if (status == DEPUTY_OK)
        status = target_table_open(table, &set, set.count, &env, r->format, true);
    for (uint32_t b = 1; status == DEPUTY_OK && b < set.count; b++)
        if (table->backends[b].status != DEPUTY_OK)
            status = fail(DEPUTY_UNAVAILABLE, "strict: the backend %s cannot be used: %s",
                          specs[b].name, table->backends[b].problem);
    backend_set_close(&set);
    pool_free(&p);
    return status;
}

bool resources_are_at_rest(resources *r)
{
    return system_lock_is_free(&r->lock);
}
