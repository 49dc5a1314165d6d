#include "store/plan_entry.h"

#include "store/ranges_entry.h"
#include "store/summary_json.h"

#define PLAN_VERSION 2

/* clang-format off */
#define OWNER figures
static const schema_field figures_fields[] = {
    {MEMBER(ns, &schema_real)},
    {MEMBER(power_mw, &schema_real)},
    {MEMBER(memory_bytes, &schema_real)},
};
static const schema figures_schema = SCHEMA_OF(SCHEMA_TUPLE, OWNER, figures_fields);
#undef OWNER

#define OWNER stored_equivalent
static const schema_field equivalent_fields[] = {
    {MEMBER(node, &schema_count)},
    {MEMBER(names, &schema_text)},
};
static const schema equivalent_schema = SCHEMA_OF(SCHEMA_TUPLE, OWNER, equivalent_fields);
#undef OWNER

#define OWNER stored_slice
static const schema_field slice_fields[] = {
    {MEMBER(target, &schema_text)},
    {MEMBER(device, &schema_text)},
    {MEMBER(driver, &schema_text)},
    {MEMBER(identity, &schema_hash)},
    {MEMBER_LIST(nodes, &schema_count)},
    {MEMBER_LIST(equivalents, &equivalent_schema)},
    {MEMBER(figures, &figures_schema)},
    {MEMBER(wall_ns, &schema_whole)},
    {MEMBER(starts_slowly, &schema_flag)},
    {MEMBER(joins_stage, &schema_flag)},
};
static const schema slice_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, slice_fields);
#undef OWNER

#define OWNER stored_evidence
static const schema_field evidence_fields[] = {
    {MEMBER(output, &schema_count)},
    {MEMBER(floor, &schema_real)},
    {MEMBER(upper_floor, &schema_real)},
    {MEMBER(worst_floor, &schema_real)},
    {MEMBER(usual_norm, &schema_real)},
};
static const schema evidence_schema = SCHEMA_OF(SCHEMA_TUPLE, OWNER, evidence_fields);
#undef OWNER

#define OWNER stored_plan
static const schema_field plan_fields[] = {
    {MEMBER_LIST(slices, &slice_schema)},
    {MEMBER_LIST(evidence, &evidence_schema)},
    {MEMBER_LIST(node_keys, &schema_hash)},
    {MEMBER_LIST(output_keys, &schema_hash)},
    {MEMBER(figures, &figures_schema)},
    {MEMBER(standby_ns, &schema_real)},
    {.key = "timed_size", .type = &schema_whole, .offset = offsetof(OWNER, sizes.timed)},
    {.key = "chosen_sizes", .type = &size_span_schema, .offset = offsetof(OWNER, sizes.chosen)},
    {.key = "allowed_sizes", .type = &size_span_schema, .offset = offsetof(OWNER, sizes.allowed)},
    {MEMBER(wants_fixed_shapes, &schema_flag)},
    {MEMBER(real_samples, &schema_count)},
    {MEMBER(provisional, &schema_flag)},
    {MEMBER(marginal, &schema_flag)},
    {MEMBER(hurried, &schema_flag)},
    {MEMBER(surveyed, &schema_flag)},
    {MEMBER(calibration, &schema_nullable), .is_optional = true},
    {MEMBER(summary, SCHEMA_TO(&plan_summary_schema))},
};
static const schema plan_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, plan_fields);
#undef OWNER
/* clang-format on */

char *plan_entry_write(const stored_plan *p)
{
    json_t *all = schema_write(&plan_schema, p);
    bool is_whole = json_object_set_new(all, "version", json_integer(PLAN_VERSION)) == 0;
    char *text = is_whole ? json_dumps(all, JSON_COMPACT) : NULL;
    json_decref(all);
    return text;
}

/* Version 1 placed groups by their numbers, which only its own grouping could read. But it also
 * held its summary, as text, and that lists the nodes of each slice. */
static bool migrate_from_version_1(json_t *all)
{
    const char *description = json_string_value(json_object_get(all, "description"));
    json_t *summary = description ? json_loads(description, 0, NULL) : NULL;
    if (json_object_set_new(all, "summary", summary) != 0)
        return false;
    const json_t *slices = json_object_get(all, "slices");
    int failed = json_object_set(summary, "notices", json_object_get(all, "notices"));
    for (size_t s = 0; s < json_array_size(slices); s++) {
        const json_t *described = json_array_get(json_object_get(summary, "slices"), s);
        failed |= json_object_set(json_array_get(slices, s), "nodes",
                                  json_object_get(described, "nodes"));
    }
    return !failed;
}

deputy_status plan_entry_read(const char *text, size_t bytes, pool *memory, stored_plan *out)
{
    json_t *all = json_loadb(text, bytes, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(all, "version"));
    bool is_known = version == PLAN_VERSION || (version == 1 && migrate_from_version_1(all));
    schema_read(&plan_schema, is_known ? all : NULL, memory, out);
    json_decref(all);
    if (memory->failed)
        return fail_memory();
    return out->summary
               ? DEPUTY_OK
               : fail(DEPUTY_INVALID, "it is not a plan that this version of Deputy can read");
}
