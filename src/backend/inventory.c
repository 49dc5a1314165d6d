#include "backend/inventory.h"

#include "backend/backend.h"
#include "base/clock.h"

#include <string.h>

#define OPEN_NS (30 * SECOND)
#define BOTH_FORMATS (1U << DEPUTY_TFLITE | 1U << DEPUTY_ONNX)

static deputy_status add_row(inventory *all, const options *o, const backend_kind *kind,
                             const backend_spec *spec)
{
    backend_settings settings = {
        .spec = spec,
        .formats = BOTH_FORMATS,
        .litert_library = o->litert_library,
        .onnxruntime_library = o->onnxruntime_library,
        .isolated = o->isolation == ISOLATION_PROCESS,
    };
    double ms = o->compile_timeout_ms;
    timeout time = {.ns = ms < 1e9 ? (int64_t)(ms * MILLISECOND) : OPEN_NS};
    inventory_row **end = &all->rows;
    while (*end)
        end = &(*end)->next;
    inventory_row *row = *end = POOL_NEW(&all->pool, inventory_row, 1);
    if (!row)
        return fail_memory();
    *row = (inventory_row){.spec = *spec, .kind = *kind, .problem = kind->problem};
    backend *b = NULL;
    row->status = kind->problem ? DEPUTY_UNAVAILABLE : backend_open(&settings, time, &b);
    if (!kind->problem && row->status != DEPUTY_OK)
        row->problem = pool_text(&all->pool, status_message());
    if (b) {
        const deputy_capabilities *c = backend_capabilities(b);
        row->capabilities = *c;
        row->by_default = c->timing == DEPUTY_TIMING_MEASURED && (c->features & DEPUTY_RUNS) &&
                          (kind->by_default || strcmp(kind->name, "cpu") == 0 ||
                           registry_is_engine_of(kind->name, DEPUTY_TFLITE) ||
                           registry_is_engine_of(kind->name, DEPUTY_ONNX));
    }
    backend_close(b);
    return all->pool.failed ? fail_memory() : DEPUTY_OK;
}

static deputy_status add_named(inventory *all, const options *o, const backend_spec *spec)
{
    backend_kind kind;
    if (registry_find(spec->kind, &all->pool, &kind) != DEPUTY_OK)
        kind = (backend_kind){.name = spec->kind,
                              .path = "",
                              .aliases = "",
                              .summary = "",
                              .problem = pool_text(&all->pool, status_message())};
    kind.by_default = false;
    return all->pool.failed ? fail_memory() : add_row(all, o, &kind, spec);
}

static bool is_listed(const inventory *all, const backend_kind *kind)
{
    const inventory_row *row = all->rows;
    while (row && strcmp(row->kind.name, kind->name) != 0)
        row = row->next;
    return row != NULL;
}

deputy_status inventory_take(const options *o, inventory *out)
{
    *out = (inventory){0};
    backend_kind *kinds = NULL;
    size_t count = 0;
    TRY(registry_kinds(&out->pool, &kinds, &count));
    for (uint32_t i = 0; i < o->backend_count; i++)
        TRY(add_named(out, o, &o->backends[i]));
    for (const backend_kind *kind = kinds; kind < kinds + count; kind++) {
        backend_spec specs[MAX_BACKENDS];
        uint32_t spec_count = 0;
        bool serves_manifests = strcmp(kind->name, "preset") == 0;
        if (!serves_manifests && !is_listed(out, kind))
            TRY(registry_specs(kind, o, &out->pool, specs, MAX_BACKENDS, &spec_count));
        for (uint32_t i = 0; i < spec_count; i++)
            TRY(add_row(out, o, kind, &specs[i]));
    }
    return DEPUTY_OK;
}
