/* What `deputy backends` shows. */
#include "backend/backend.h"
#include "backend/registry.h"
#include "base/clock.h"
#include "base/text.h"
#include "os/system_device.h"

#include <math.h>
#include <string.h>

#define OPEN_NS (30 * SECOND)
#define BOTH_FORMATS (1U << DEPUTY_TFLITE | 1U << DEPUTY_ONNX)

static const char *const device_kinds[] = {"cpu", "gpu", "npu"};
static const char *const timings[] = {"measured", "estimated", "simulated", "emulated"};
static const char *const precisions[] = {"float32", "float16", "int8"};

static const char *format_name(unsigned bit)
{
    return bit == DEPUTY_TFLITE ? "tflite" : bit == DEPUTY_ONNX ? "onnx" : NULL;
}

static const char *element_name(unsigned bit)
{
    return bit <= DEPUTY_UINT4 && type_bits((deputy_type)bit) ? type_name((deputy_type)bit) : NULL;
}

static const char *feature_name(unsigned bit)
{
    static const char *const names[] = {"runs",          "saves",  "node_times", "estimates",
                                        "estimates_cpu", "senses", "reentrant"};
    return bit < COUNT_OF(names) ? names[bit] : NULL;
}

/* Takes both references. NULL, if either is. */
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *names_of_bits(uint64_t bits, const char *(*name_of)(unsigned))
{
    json_t *names = json_array();
    for (unsigned bit = 0; bit < 64; bit++)
        if ((bits >> bit & 1) && name_of(bit))
            names = append(names, json_string(name_of(bit)));
    return names;
}

static json_t *targets_json(const char *name, const deputy_capabilities *c)
{
    json_t *targets = json_array();
    for (const deputy_mode *mode = c->modes; mode < c->modes + c->mode_count; mode++) {
        char target[256];
        text_format(target, sizeof target, "%s%s%s", name, mode->name[0] ? "/" : "", mode->name);
        if (!(mode->flags & DEPUTY_MODE_NOISE_FLOOR))
            targets = append(targets, json_pack("{s:o, s:s}", "name", text_json(target),
                                                "precision", precisions[mode->precision]));
    }
    return targets;
}

static json_t *hint(double value)
{
    return number_json(value > 0 ? value : NAN);
}

static json_t *limit(uint64_t value)
{
    return value && value <= INT64_MAX ? json_integer((json_int_t)value) : json_null();
}

static json_t *capabilities_json(const char *name, const deputy_capabilities *c)
{
    // clang-format off
    return json_pack("{s:o, s:o, s:s, s:s, s:o, s:o, s:o, s:o,"
                     " s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
        "device", text_json(c->device),
        "version", text_json(c->version),
        "device_kind", device_kinds[c->device_kind],
        "source", timings[c->timing],
        "targets", targets_json(name, c),
        "formats", names_of_bits(c->formats, format_name),
        "types", names_of_bits(c->types, element_name),
        "features", names_of_bits(c->features, feature_name),
        "max_rank", limit(c->max_rank),
        "alignment", limit(c->alignment),
        "max_tensor_bytes", limit(c->max_tensor_bytes),
        "memory_bytes", limit(c->memory_bytes),
        "tops", hint(c->tops),
        "bandwidth_gb_s", hint(c->bandwidth_gb_s),
        "launch_us", hint(c->launch_us),
        "transfer_ns_per_kb", hint(c->transfer_ns_per_kb),
        "power_mw", hint(c->power_mw),
        "extension", c->extension[0] ? json_loads(c->extension, 0, NULL) : json_object());
    // clang-format on
}

static json_t *probe(const options *o, const backend_kind *kind, const backend_spec *spec)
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
    backend *b = NULL;
    bool usable = !kind->problem && backend_open(&settings, time, &b) == DEPUTY_OK;
    const deputy_capabilities *c = usable ? backend_capabilities(b) : NULL;
    json_t *facts = usable ? capabilities_json(spec->name, c)
                           : json_pack("{s:o}", "problem",
                                       text_json(kind->problem ? kind->problem : status_message()));
    bool real = usable && c->timing == DEPUTY_TIMING_MEASURED && (c->features & DEPUTY_RUNS);
    bool by_default = real && (kind->by_default || strcmp(kind->name, "cpu") == 0);
    backend_close(b);
    json_t *row =
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:b}", "name", text_json(spec->name), "kind",
                  text_json(kind->name), "argument", text_json(spec->argument), "aliases",
                  text_json(kind->aliases), "summary", text_json(kind->summary), "path",
                  text_json(kind->path), "usable", usable, "default", by_default);
    if (json_object_update_new(row, facts) == 0)
        return row;
    json_decref(row);
    return NULL;
}

static bool is_listed(const json_t *rows, size_t count, const backend_kind *kind)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_object_get(json_array_get(rows, i), "kind"));
        if (name && strcmp(name, kind->name) == 0)
            return true;
    }
    return false;
}

static json_t *probe_named(const options *o, pool *p, const backend_spec *spec)
{
    backend_kind kind;
    if (registry_find(spec->kind, p, &kind) != DEPUTY_OK)
        kind = (backend_kind){.name = spec->kind,
                              .path = "",
                              .aliases = "",
                              .summary = "",
                              .problem = status_message()};
    kind.by_default = false;
    return probe(o, &kind, spec);
}

static deputy_status fill_rows(const options *o, pool *p, json_t **rows)
{
    backend_kind *kinds = NULL;
    size_t count = 0;
    TRY(registry_kinds(p, &kinds, &count));
    for (uint32_t i = 0; i < o->backend_count; i++)
        *rows = append(*rows, probe_named(o, p, &o->backends[i]));
    for (const backend_kind *kind = kinds; kind < kinds + count; kind++) {
        backend_spec specs[MAX_BACKENDS];
        uint32_t spec_count = 0;
        bool serves_manifests = strcmp(kind->name, "preset") == 0;
        if (!serves_manifests && !is_listed(*rows, o->backend_count, kind))
            TRY(registry_specs(kind, o, p, specs, MAX_BACKENDS, &spec_count));
        for (uint32_t i = 0; i < spec_count; i++)
            *rows = append(*rows, probe(o, kind, &specs[i]));
    }
    return DEPUTY_OK;
}

deputy_status registry_list(const options *o, json_t **out)
{
    pool p = {0};
    json_t *rows = json_array();
    deputy_status status = fill_rows(o, &p, &rows);
    pool_free(&p);
    *out = status == DEPUTY_OK
               ? json_pack("{s:i, s:O, s:o}", "schema", 1, "backends", rows, "device_names",
                           text_json(system_device_names((char[DEVICE_NAMES_SIZE]){0})))
               : NULL;
    json_decref(rows);
    return status == DEPUTY_OK && !*out ? fail_memory() : status;
}
