/* A backend's measured figures as a profile for sim. */
#include "base/text.h"
#include "format/format.h"
#include "report/backends.h"

#include <string.h>

#define MEASURED "measured"
#define DECLARED "declared by the backend"
/* The ops' workloads fit in this, so their efficiencies already cover their memory traffic. */
#define ASSUMED_SRAM_BYTES (2 << 20)

static const char *const precision_names[PRECISIONS] = {"float32", "float16", "int8"};

/* ---- Rules ---------------------------------------------------------------------------------- */

/* Takes the rule, which may be NULL. */
static deputy_status append_rule(const arithmetic *a, json_t *rules, json_t *rule)
{
    bool failed =
        json_array_append_new(rules, rule) != 0 ||
        (a->mode_name && json_object_set_new(rule, "modes", json_pack("[s]", a->mode_name)));
    return failed ? fail_memory() : DEPUTY_OK;
}

static json_t *input_types(bool integers)
{
    return integers ? json_pack("[s,s]", "int8", "uint8")
                    : json_pack("[s,s,s,s]", "float*", "int32", "int64", "bool");
}

static deputy_status append_speed(const arithmetic *a, json_t *rules, const op_speed *speed)
{
    json_t *when = speed->parameter ? json_pack("{s:i}", speed->parameter, 1) : json_object();
    json_t *rule = json_pack("{s:[s], s:o, s:f, s:s}", "ops", speed->op, "when", when, "efficiency",
                             speed->tops / a->tops, "source", MEASURED);
    TRY(append_rule(a, rules, rule));
    if (!a->mode_name && a->takes_integers &&
        json_object_set_new(when, "type", input_types(true)) != 0)
        return fail_memory();
    if (json_object_size(when) == 0)
        json_object_del(rule, "when");
    return DEPUTY_OK;
}

typedef enum op_class { OPS_REFUSED, OPS_TAKEN, OPS_CONVERTING } op_class;

static deputy_status append_support(const arithmetic *a, json_t *rules, op_class wanted)
{
    json_t *rule = json_pack("{s:[], s:b, s:s}", "ops", "supported", wanted != OPS_REFUSED,
                             "source", MEASURED);
    TRY(append_rule(a, rules, rule));
    json_t *ops = json_object_get(rule, "ops");
    for (size_t i = 0; i < a->support_count; i++) {
        const char *op = a->support[i].op;
        op_class kind = !a->support[i].accepted      ? OPS_REFUSED
                        : strcasestr(op, "quantize") ? OPS_CONVERTING
                                                     : OPS_TAKEN;
        if (kind == wanted && json_array_append_new(ops, json_string(op)) != 0)
            return fail_memory();
    }
    /* Otherwise sim would run floats in the int8 mode, which the backend does not offer. */
    if (wanted == OPS_TAKEN && a->takes_floats != a->takes_integers &&
        json_object_set_new(rule, "limits",
                            json_pack("{s:o}", "type", input_types(a->takes_integers))) != 0)
        return fail_memory();
    if (json_array_size(ops) == 0)
        json_array_remove(rules, json_array_size(rules) - 1);
    return DEPUTY_OK;
}

static deputy_status append_rules(const arithmetic *a, json_t *rules)
{
    for (op_class kind = OPS_REFUSED; a->support_count && kind <= OPS_CONVERTING; kind++)
        TRY(append_support(a, rules, kind));
    for (size_t i = 0; i < a->speed_count; i++)
        TRY(append_speed(a, rules, &a->speeds[i]));
    return DEPUTY_OK;
}

/* ---- The file ------------------------------------------------------------------------------- */

/* Takes the value. */
static deputy_status put(json_t *section, const char *key, json_t *value, const char *source)
{
    json_t *sources = json_object_get(section, "sources");
    bool failed = json_object_set_new(section, key, value) != 0 ||
                  json_object_set_new(sources, key, json_string(source)) != 0;
    return failed ? fail_memory() : DEPUTY_OK;
}

static deputy_status put_declared(json_t *section, const char *key, uint64_t value)
{
    return value && value <= INT64_MAX
               ? put(section, key, json_integer((json_int_t)value), DECLARED)
               : DEPUTY_OK;
}

static deputy_status put_processor(json_t *section, const processor *p)
{
    const overheads *o = &p->overheads;
    TRY(put(section, "bandwidth_gb_s", json_real(o->bandwidth_gb_s), MEASURED));
    TRY(put(section, "launch_us", json_real(o->launch_ns / 1e3), MEASURED));
    TRY(put(section, "node_us", json_real(o->node_ns / 1e3), MEASURED));
    TRY(put(section, "transfer_ns_per_kb", json_real(o->transfer_ns_per_kb), MEASURED));
    json_t *rest = json_pack("{s:i, s:[s], s:[]}", "sram_bytes", ASSUMED_SRAM_BYTES, "assumed",
                             "sram_bytes", "rules");
    if (json_object_update_new(section, rest) != 0)
        return fail_memory();
    for (const arithmetic *a = p->arithmetics; a < p->arithmetics + PRECISIONS; a++)
        if (a->tops > 0)
            TRY(append_rules(a, json_object_get(section, "rules")));
    return DEPUTY_OK;
}

static deputy_status put_names(json_t *profile, const char *key, uint64_t bits)
{
    json_t *names = json_array();
    bool are_formats = key[0] == 'f';
    TRY(put(profile, key, names, DECLARED));
    for (unsigned bit = are_formats ? 0 : DEPUTY_FLOAT32; bit <= DEPUTY_UINT4; bit++) {
        if (!(bits >> bit & 1))
            continue;
        const char *name = are_formats ? format_of(bit)->name : type_name(bit);
        if (json_array_append_new(names, json_string(name)) != 0)
            return fail_memory();
    }
    return DEPUTY_OK;
}

static deputy_status put_modes(json_t *profile, const processor *p)
{
    json_t *modes = json_array();
    if (json_object_set_new(profile, "modes", modes) != 0)
        return fail_memory();
    for (const arithmetic *a = p->arithmetics; a < p->arithmetics + PRECISIONS; a++)
        if (a->tops > 0 &&
            json_array_append_new(modes, json_pack("{s:s, s:s, s:f, s:{s:s}}", "name", a->mode_name,
                                                   "precision", precision_names[a->precision],
                                                   "tops", a->tops, "sources", "tops", MEASURED)))
            return fail_memory();
    if (json_array_size(modes) == 0)
        return fail(DEPUTY_UNSUPPORTED, "the backend takes no addition, in float32 or int8, and "
                                        "its overheads cannot be measured without one");
    return DEPUTY_OK;
}

static deputy_status put_cpu(json_t *profile, const device_profile *p)
{
    const arithmetic *a = p->cpu.arithmetics;
    json_t *cpu = json_pack("{s:{}}", "sources");
    if (json_object_set_new(profile, "cpu", cpu) != 0)
        return fail_memory();
    TRY(put(cpu, "cores", json_integer(p->threads), "the threads that it was measured with"));
    TRY(put(cpu, "tops", json_real(a[DEPUTY_PRECISION_FLOAT32].tops), MEASURED));
    TRY(put(cpu, "int8_tops", json_real(a[DEPUTY_PRECISION_INT8].tops), MEASURED));
    return put_processor(cpu, &p->cpu);
}

static deputy_status fill_profile(json_t *profile, const device_profile *p)
{
    const deputy_capabilities *about = &p->about;
    TRY(put_modes(profile, &p->device));
    TRY(put_names(profile, "formats", about->formats));
    if (about->types)
        TRY(put_names(profile, "types", about->types));
    TRY(put_declared(profile, "max_rank", about->max_rank));
    TRY(put_declared(profile, "max_tensor_bytes", about->max_tensor_bytes));
    TRY(put_declared(profile, "memory_bytes", about->memory_bytes));
    TRY(put_declared(profile, "alignment", about->alignment));
    TRY(put_declared(profile, "power_mw", (uint64_t)about->power_mw));
    TRY(put_processor(profile, &p->device));
    return put_cpu(profile, p);
}

deputy_status report_device_profile(const device_profile *p, char **out)
{
    json_t *profile = json_pack(
        "{s:i, s:o, s:o, s:s, s:{}}", "schema", 1, "name", text_json(p->about.device), "version",
        text_json(p->about.version), "about",
        "Written by deputy profile. Ops that it does not try count as refused.", "sources");
    deputy_status status = profile ? fill_profile(profile, p) : fail_memory();
    *out =
        status == DEPUTY_OK ? json_dumps(profile, JSON_INDENT(2) | JSON_REAL_PRECISION(3)) : NULL;
    json_decref(profile);
    return status == DEPUTY_OK && !*out ? fail_memory() : status;
}
