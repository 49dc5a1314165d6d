#include "store/summary_json.h"

/* clang-format off */
#define OWNER layer_error
static const schema_field error_fields[] = {
    {MEMBER(relative, &schema_real)},
    {MEMBER(cosine, &schema_real)},
    {MEMBER(max_abs, &schema_real)},
};
static const schema error_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, error_fields);
#undef OWNER

#define OWNER option_summary
static const schema_field option_fields[] = {
    {MEMBER(filter, &schema_nullable)},
    {MEMBER(code, &schema_text)},
    {MEMBER(text, &schema_text)},
    {MEMBER(latency_ms, &schema_real)},
    {MEMBER(power_mw, &schema_real)},
    {MEMBER(utilization, &schema_real)},
    {MEMBER(cycles, &schema_whole)},
    {MEMBER(memory_mb, &schema_real)},
    {MEMBER(own_error, SCHEMA_TO(&error_schema))},
    {MEMBER(inherited_error, SCHEMA_TO(&error_schema))},
};
static const schema option_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, option_fields);
#undef OWNER

#define OWNER node_reason
static const schema_field reason_fields[] = {
    {MEMBER(code, &schema_text)},
    {MEMBER(text, &schema_text)},
};
static const schema reason_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, reason_fields);
#undef OWNER

#define OWNER node_summary
static const schema_field node_fields[] = {
    {MEMBER(target, &schema_text)},
    {MEMBER(latency_ms, &schema_real)},
    {MEMBER(power_mw, &schema_real)},
    {MEMBER(macs, &schema_whole), .is_optional = true},
    {MEMBER(reason, &reason_schema)},
    {MEMBER_LIST(rewrites, &schema_text)},
    {MEMBER_MAP(targets, option_summary, 0, &option_schema), .is_optional = true},
};
static const schema node_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, node_fields);
#undef OWNER

#define OWNER slice_summary
static const schema_field slice_fields[] = {
    {MEMBER(target, &schema_text)},
    {MEMBER_LIST(nodes, &schema_count)},
    {MEMBER(latency_ms, &schema_real)},
    {MEMBER(power_mw, &schema_real)},
    {MEMBER(memory_mb, &schema_real)},
    {MEMBER(source, SCHEMA_OF_ENUM(figure_source_names))},
    {MEMBER(input_bytes, &schema_whole)},
    {MEMBER(output_bytes, &schema_whole)},
    {MEMBER(with_previous, &schema_flag)},
};
static const schema slice_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, slice_fields);
#undef OWNER

#define OWNER candidate_summary
static const schema_field candidate_fields[] = {
    {MEMBER(name, &schema_text)},
    {MEMBER(slices, &schema_count)},
    {MEMBER(latency_ms, &schema_real)},
    {MEMBER(power_mw, &schema_real)},
    {MEMBER(source, SCHEMA_OF_ENUM(figure_source_names))},
    {MEMBER(error, &schema_real)},
    {MEMBER(chosen, &schema_flag)},
    {MEMBER(note, &schema_nullable)},
};
static const schema candidate_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, candidate_fields);
#undef OWNER

#define OWNER output_summary
static const schema_field output_fields[] = {
    {MEMBER(role, SCHEMA_OF_ENUM(tensor_role_names))},
    {MEMBER(name, &schema_text)},
    {MEMBER(error, &schema_real)},
    {MEMBER(floor, &schema_real)},
    {MEMBER(budget, &schema_real)},
    {MEMBER(cosine, &schema_real)},
    {MEMBER(max_abs, &schema_real)},
    {MEMBER(top1_agreement, &schema_real)},
};
static const schema output_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, output_fields);
#undef OWNER

#define OWNER accuracy_summary
static const schema_field accuracy_fields[] = {
    {MEMBER(real_samples, &schema_count)},
    {MEMBER(synthetic_samples, &schema_count)},
    {MEMBER_LIST(outputs, &output_schema)},
    {MEMBER(judged_on, &schema_nullable), .is_optional = true},
};
static const schema accuracy_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, accuracy_fields);
#undef OWNER

#define OWNER truth_summary
static const schema_field truth_fields[] = {
    {MEMBER(problem, &schema_nullable), .is_optional = true},
    {MEMBER(measure, &schema_nullable)},
    {MEMBER(output, &schema_nullable)},
    {MEMBER(samples, &schema_count)},
    {MEMBER(host, &schema_real)},
    {MEMBER(plan, &schema_real)},
};
static const schema truth_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, truth_fields);
#undef OWNER

#define OWNER region_summary
static const schema_field region_fields[] = {
    {MEMBER_LIST(shapes, &schema_shape)},
    {MEMBER(provisional, &schema_flag)},
    {MEMBER(latency_ms, &schema_real)},
    {MEMBER(cpu_latency_ms, &schema_real)},
    {MEMBER(power_mw, &schema_real)},
    {MEMBER(power_source, SCHEMA_OF_ENUM(figure_source_names))},
    {MEMBER(memory_mb, &schema_real)},
    {MEMBER(source, SCHEMA_OF_ENUM(figure_source_names))},
    {MEMBER_LIST(candidates, &candidate_schema)},
    {MEMBER(accuracy, SCHEMA_TO(&accuracy_schema))},
    {MEMBER(truth, SCHEMA_TO(&truth_schema)), .is_optional = true},
    {MEMBER_MAP(node_times, pricing_summary, offsetof(pricing_summary, method),
                SCHEMA_OF_ENUM(node_times_names))},
};
static const schema region_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, region_fields);
#undef OWNER

#define OWNER advice_summary
static const schema_field advice_fields[] = {
    {MEMBER(target, &schema_text)},
    {MEMBER(op, &schema_text)},
    {MEMBER(rewrite, &schema_nullable)},
    {MEMBER_LIST(nodes, &schema_count)},
    {MEMBER(gain_ms, &schema_real)},
    {MEMBER(text, &schema_text)},
};
static const schema advice_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, advice_fields);
#undef OWNER

#define OWNER plan_notice
static const schema_field notice_fields[] = {
    {MEMBER(kind, SCHEMA_OF_ENUM(notice_kind_names))},
    {MEMBER(target, &schema_text)},
    {MEMBER(text, &schema_text)},
};
static const schema notice_schema = SCHEMA_OF(SCHEMA_TUPLE, OWNER, notice_fields);
#undef OWNER

#define OWNER plan_summary
static const schema_field plan_summary_fields[] = {
    {MEMBER(region, &region_schema)},
    {MEMBER_LIST(slices, &slice_schema)},
    {MEMBER_LIST(nodes, &node_schema)},
    {MEMBER_LIST(advice, &advice_schema)},
    {MEMBER_LIST(notices, &notice_schema)},
};
const schema plan_summary_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, plan_summary_fields);
#undef OWNER
/* clang-format on */

json_t *summary_json_write(const plan_summary *s)
{
    return schema_write(&plan_summary_schema, s);
}
