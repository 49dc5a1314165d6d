#include "report/backends.h"

#include "base/text.h"
#include "os/system_device.h"
#include "report/json_list.h"

#include <math.h>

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

static json_t *names_of_bits(uint64_t bits, const char *(*name_of)(unsigned))
{
    json_t *names = json_array();
    for (unsigned bit = 0; bit < 64; bit++)
        if ((bits >> bit & 1) && name_of(bit))
            names = json_list_append(names, json_string(name_of(bit)));
    return names;
}

static json_t *targets_json(const char *name, const deputy_capabilities *c)
{
    json_t *targets = json_array();
    for (const deputy_mode *mode = c->modes; mode < c->modes + c->mode_count; mode++) {
        char target[256];
        text_format(target, sizeof target, "%s%s%s", name, mode->name[0] ? "/" : "", mode->name);
        if (!(mode->flags & DEPUTY_MODE_NOISE_FLOOR))
            targets =
                json_list_append(targets, json_pack("{s:o, s:s}", "name", text_json(target),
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

static json_t *backend_json(const inventory_row *b)
{
    json_t *facts = b->problem ? json_pack("{s:o}", "problem", text_json(b->problem))
                               : capabilities_json(b->spec.name, &b->capabilities);
    // clang-format off
    json_t *row = json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:b}",
        "name", text_json(b->spec.name),
        "kind", text_json(b->kind.name),
        "argument", text_json(b->spec.argument),
        "aliases", text_json(b->kind.aliases),
        "summary", text_json(b->kind.summary),
        "path", text_json(b->kind.path),
        "usable", !b->problem,
        "default", b->by_default);
    // clang-format on
    if (json_object_update_new(row, facts) == 0)
        return row;
    json_decref(row);
    return NULL;
}

/* Takes the value, which is NULL if memory ran out. */
static deputy_status dump(json_t *value, char **out)
{
    *out = value ? json_dumps(value, JSON_INDENT(2)) : NULL;
    json_decref(value);
    return *out ? DEPUTY_OK : fail_memory();
}

deputy_status report_inventory(const inventory *all, char **out)
{
    json_t *rows = json_array();
    for (const inventory_row *b = all->rows; b; b = b->next)
        rows = json_list_append(rows, backend_json(b));
    char names[DEVICE_NAMES_SIZE];
    return dump(json_pack("{s:i, s:o, s:o}", "schema", 1, "backends", rows, "device_names",
                          text_json(system_device_names(names))),
                out);
}

/* ---- Conformance ---- */

static json_t *result_json(const conformance_row *r)
{
    // clang-format off
    return json_pack("{s:s, s:o, s:s, s:b, s:s?, s:o, s:o, s:o}",
        "case", r->case_name,
        "target", text_json(r->target),
        "outcome", case_outcome_names[r->outcome],
        "fault", case_is_fault(r->outcome),
        "known", r->known,
        "error", number_json(r->error),
        "allowed", number_json(r->allowed),
        "text", text_json(r->text));
    // clang-format on
}

deputy_status report_conformance(const conformance *c, char **out)
{
    json_t *results = json_array(), *stale = json_array();
    for (const conformance_row *r = c->rows; r; r = r->next)
        results = json_list_append(results, result_json(r));
    for (size_t i = 0; i < c->known.count; i++) {
        const known_fault *f = &c->known.faults[i];
        if (known_is_stale(f))
            stale = json_list_append(stale, json_pack("{s:s, s:s, s:s}", "cases", f->cases,
                                                      "outcome", case_outcome_names[f->outcome],
                                                      "reason", f->reason));
    }
    // clang-format off
    return dump(json_pack("{s:i, s:o, s:o, s:o, s:i, s:b, s:o, s:o, s:o}",
        "schema", 1,
        "backend", text_json(c->backend),
        "device", text_json(c->device),
        "version", text_json(c->version),
        "unlisted_faults", c->unlisted_faults,
        "given_up", c->given_up,
        "features", names_of_bits(c->features, feature_name),
        "stale", stale,
        "results", results), out);
    // clang-format on
}
