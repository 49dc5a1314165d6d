/* The keys of a device profile. */
#include "profile.h"

#include "fields.h"
#include "rules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VAST 1e15
#define WHERE_SIZE 48
#define KEY(type, member, of_kind)                                                                 \
    .key = #member, .kind = (of_kind), .offset = offsetof(type, member)
#define NOTE(name, of_kind) .key = (name), .kind = (of_kind), .offset = NOT_STORED

/* What takes more reading than a table can do. */
typedef struct sections {
    json_t *formats, *types, *modes, *cpu, *thermal;
    const char *precision;
} sections;

static const field note_fields[] = {{NOTE("sources", OBJECT)}, {NOTE("assumed", TEXTS)}, {0}};

static const field device_fields[] = {
    {NOTE("schema", WHOLE), .least = 1, .most = 1},
    {KEY(profile, name, TEXT), .required = true},
    {NOTE("about", TEXT)},
    {KEY(profile, version, TEXT)},
    {KEY(profile, max_rank, WHOLE), .most = DEPUTY_MAX_RANK},
    {KEY(profile, max_dimension, WHOLE), .most = VAST},
    {KEY(profile, max_tensor_bytes, WHOLE), .most = VAST},
    {KEY(profile, memory_bytes, WHOLE), .most = VAST},
    {KEY(profile, alignment, WHOLE), .least = 1, .most = 4096},
    {KEY(profile, compile_ms, NUMBER), .most = 1e7},
    {KEY(profile, real_time, FLAG)},
    {KEY(profile, faults, TEXT)},
    {0},
};

static const field section_fields[] = {
    {KEY(sections, formats, TEXTS)},
    {KEY(sections, types, TEXTS)},
    {KEY(sections, modes, LIST), .required = true},
    {KEY(sections, cpu, OBJECT)},
    {KEY(sections, thermal, OBJECT)},
    {0},
};

static const field processor_fields[] = {
    {KEY(processor, cores, WHOLE), .least = 1, .most = 1024},
    {KEY(processor, channel_block, WHOLE), .least = 1, .most = 4096},
    {KEY(processor, bandwidth_gb_s, NUMBER), .least = 1e-4, .most = 1e6, .required = true},
    {KEY(processor, sram_bytes, WHOLE), .most = VAST},
    {KEY(processor, weights_in_sram, FLAG)},
    {KEY(processor, launch_us, NUMBER), .most = 1e8},
    {KEY(processor, node_us, NUMBER), .most = 1e8},
    {KEY(processor, transfer_ns_per_kb, NUMBER), .most = 1e9},
    {KEY(processor, power_mw, NUMBER), .most = 1e6},
    {KEY(processor, idle_power_mw, NUMBER), .most = 1e6},
    {NOTE("rules", LIST)},
    {0},
};

#define TOPS .least = 1e-6, .most = 1e6

static const field cpu_fields[] = {
    {"tops", NUMBER, offsetof(profile, cpu_tops), TOPS, .required = true},
    {"int8_tops", NUMBER, offsetof(profile, cpu_int8_tops), TOPS},
    {0},
};

static const field mode_fields[] = {
    {KEY(mode, name, TEXT)}, {KEY(mode, tops, NUMBER), TOPS, .required = true}, {0}};
static const field precision_fields[] = {{KEY(sections, precision, TEXT), .required = true}, {0}};

static const field rule_fields[] = {
    {KEY(rule, ops, TEXTS), .required = true},
    {KEY(rule, modes, TEXTS)},
    {KEY(rule, when, OBJECT)},
    {KEY(rule, supported, BOOLEAN)},
    {KEY(rule, limits, OBJECT)},
    {KEY(rule, efficiency, NUMBER), .least = 1e-6, .most = 1},
    {KEY(rule, extra_us, NUMBER), .most = 1e8},
    {KEY(rule, scratch, NUMBER), .most = 1e6},
    {KEY(rule, power_mw, NUMBER), .most = 1e6},
    {NOTE("source", TEXT)},
    {0},
};

static const field thermal_fields[] = {
    {KEY(thermal_model, ambient_c, NUMBER), .least = -50, .most = 200},
    {KEY(thermal_model, rise_c_per_w, NUMBER), .most = 1e6, .required = true},
    {KEY(thermal_model, time_constant_s, NUMBER), .least = 1e-3, .most = 1e6, .required = true},
    {KEY(thermal_model, throttle_c, NUMBER), .least = -50, .most = 200},
    {KEY(thermal_model, hot_c, NUMBER), .least = -50, .most = 200},
    {KEY(thermal_model, hot_slowdown, NUMBER), .least = 1, .most = 1000},
    {0},
};

static deputy_status find_word(const deputy_core *core, const char *where, const char *key,
                               const char *word, const char *const *words, size_t count,
                               size_t *out)
{
    char known[256] = "";
    for (*out = 0; *out < count; ++*out) {
        if (!words[*out])
            continue;
        if (strcmp(words[*out], word) == 0)
            return DEPUTY_OK;
        fields_append(known, sizeof known, words[*out]);
    }
    return FAIL(DEPUTY_INVALID, "\"%s%s\" cannot be \"%s\": use %s", where, key, word, known);
}

/* Without the list, every word is in the set. */
static deputy_status read_set(const deputy_core *core, const char *key, const json_t *list,
                              const char *const *words, size_t count, uint64_t *out)
{
    for (size_t i = 0; !list && i < count; i++)
        *out |= (uint64_t)(words[i] != NULL) << i;
    for (size_t i = 0, found; i < json_array_size(list); i++) {
        TRY(find_word(core, "", key, json_string_value(json_array_get(list, i)), words, count,
                      &found));
        *out |= UINT64_C(1) << found;
    }
    return *out ? DEPUTY_OK : FAIL(DEPUTY_INVALID, "\"%s\" is empty: leave it out for all", key);
}

static deputy_status read_sets(const deputy_core *core, const sections *s, profile *p)
{
    static const char *const formats[] = {[DEPUTY_TFLITE] = "tflite", [DEPUTY_ONNX] = "onnx"};
    const char *types[DEPUTY_UINT4 + 1] = {0};
    for (deputy_type type = DEPUTY_FLOAT32; type <= DEPUTY_UINT4; type++)
        types[type] = core->type_name(type);
    TRY(read_set(core, "formats", s->formats, formats, COUNT_OF(formats), &p->formats));
    return read_set(core, "types", s->types, types, COUNT_OF(types), &p->types);
}

static deputy_status add_mode(const deputy_core *core, json_t *json, profile *p)
{
    static const char *const precisions[] = {"float32", "float16", "int8"};
    char where[WHERE_SIZE];
    snprintf(where, sizeof where, "modes[%u].", p->mode_count);
    mode m = {.name = ""};
    sections s = {0};
    size_t precision;
    TRY(fields_read(
        core, json, where,
        (field_table[]){{mode_fields, &m}, {precision_fields, &s}, {note_fields, NULL}, {0}}));
    TRY(find_word(core, where, "precision", s.precision, precisions, COUNT_OF(precisions),
                  &precision));
    m.precision = (deputy_precision)precision;
    size_t length = strspn(m.name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (m.name[length] || length >= sizeof((deputy_mode){0}).name)
        return FAIL(DEPUTY_INVALID, "\"%sname\" must be up to 23 of a-z, 0-9 and _", where);
    for (uint32_t i = 0; i < p->mode_count; i++)
        if (strcmp(p->modes[i].name, m.name) == 0)
            return FAIL(DEPUTY_INVALID, "\"%sname\" must differ from the other modes'", where);
    p->modes[p->mode_count++] = m;
    return DEPUTY_OK;
}

static deputy_status read_rule(const deputy_core *core, json_t *json, const char *where,
                               const profile *p, rule *r)
{
    *r = (rule){.efficiency = NAN, .extra_us = NAN, .scratch = NAN, .power_mw = NAN};
    TRY(fields_read(core, json, where, (field_table[]){{rule_fields, r}, {0}}));
    const char *names[DEPUTY_MAX_MODES] = {0};
    for (uint32_t i = 0; i < p->mode_count; i++)
        names[i] = p->modes[i].name;
    for (size_t i = 0, found; i < json_array_size(r->modes); i++)
        TRY(find_word(core, where, "modes", json_string_value(json_array_get(r->modes, i)), names,
                      p->mode_count, &found));
    TRY(rules_check_conditions(core, where, "when", r->when));
    return rules_check_conditions(core, where, "limits", r->limits);
}

static deputy_status finish_processor(const deputy_core *core, json_t *json, const char *section,
                                      const profile *p, processor *out)
{
    if (out->idle_power_mw > out->power_mw)
        return FAIL(DEPUTY_INVALID, "\"%sidle_power_mw\" must not be above \"power_mw\"", section);
    json_t *rules = json_object_get(json, "rules");
    out->rule_count = json_array_size(rules);
    out->rules = calloc(out->rule_count + 1, sizeof *out->rules);
    if (!out->rules)
        return FAIL_MEMORY();
    for (size_t i = 0; i < out->rule_count; i++) {
        char where[WHERE_SIZE];
        snprintf(where, sizeof where, "%srules[%zu].", section, i);
        TRY(read_rule(core, json_array_get(rules, i), where, p, &out->rules[i]));
    }
    return DEPUTY_OK;
}

static deputy_status read_cpu(const deputy_core *core, json_t *json, profile *p)
{
    p->has_cpu = true;
    TRY(fields_read(
        core, json, "cpu.",
        (field_table[]){{cpu_fields, p}, {processor_fields, &p->cpu}, {note_fields, NULL}, {0}}));
    if (p->cpu_int8_tops == 0)
        p->cpu_int8_tops = p->cpu_tops;
    return finish_processor(core, json, "cpu.", p, &p->cpu);
}

static deputy_status read_thermal(const deputy_core *core, json_t *json, profile *p)
{
    p->has_thermal = true;
    p->thermal = (thermal_model){.ambient_c = 25, .throttle_c = 70, .hot_c = 90, .hot_slowdown = 3};
    TRY(fields_read(core, json, "thermal.",
                    (field_table[]){{thermal_fields, &p->thermal}, {note_fields, NULL}, {0}}));
    if (p->thermal.hot_c <= p->thermal.throttle_c)
        return FAIL(DEPUTY_INVALID, "\"thermal.hot_c\" must be above \"throttle_c\"");
    return DEPUTY_OK;
}

static deputy_status read_profile(const deputy_core *core, profile *p)
{
    sections s = {0};
    p->version = "1";
    p->faults = "";
    p->alignment = 1;
    p->npu = p->cpu = (processor){.cores = 1, .channel_block = 1};
    const field_table tables[] = {{device_fields, p},
                                  {section_fields, &s},
                                  {processor_fields, &p->npu},
                                  {note_fields, NULL},
                                  {0}};
    TRY(fields_read(core, p->json, "", tables));
    if (exp2(round(log2(p->alignment))) != p->alignment)
        return FAIL(DEPUTY_INVALID, "\"alignment\" must be a power of two");
    TRY(read_sets(core, &s, p));
    size_t mode_count = json_array_size(s.modes);
    if (mode_count == 0 || mode_count > DEPUTY_MAX_MODES)
        return FAIL(DEPUTY_INVALID, "\"modes\" must list from 1 to %d", DEPUTY_MAX_MODES);
    for (size_t i = 0; i < mode_count; i++)
        TRY(add_mode(core, json_array_get(s.modes, i), p));
    TRY(finish_processor(core, p->json, "", p, &p->npu));
    if (s.cpu)
        TRY(read_cpu(core, s.cpu, p));
    return s.thermal ? read_thermal(core, s.thermal, p) : DEPUTY_OK;
}

static int add_to_digest(const char *text, size_t length, void *digest)
{
    *(uint64_t *)digest = digest_of(*(uint64_t *)digest, text, length);
    return 0;
}

deputy_status profile_load(const deputy_open_arguments *arguments, profile *out)
{
    const deputy_core *core = arguments->core;
    TRY(profile_gather(arguments, &out->json));
    deputy_status status = read_profile(core, out);
    if (status != DEPUTY_OK)
        return FAIL(status, "device profile %s%s: %s",
                    arguments->argument[0] ? arguments->argument : "generic",
                    arguments->option_count ? " with its options" : "", core->message());
    bool dumped = json_dump_callback(out->json, add_to_digest, &out->digest, JSON_SORT_KEYS) == 0;
    return dumped ? DEPUTY_OK : FAIL_MEMORY();
}

void profile_free(profile *p)
{
    json_decref(p->json);
    free(p->npu.rules);
    free(p->cpu.rules);
}
