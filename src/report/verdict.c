/* A whole report in a few figures and a sentence. */
#include "report/sections.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

static source weaker(source a, source b)
{
    return a > b ? a : b;
}

totals report_totals(const json_t *report)
{
    const json_t *summary = json_object_get(report, "summary"), *slice, *region, *candidate;
    totals t = {.latency_ms = field_number(summary, "latency_ms"),
                .slices_ms = field_count(report, "slices") > 0 ? 0 : NAN,
                .cpu_latency_ms = field_number(summary, "cpu_latency_ms"),
                .power_mw = field_number(summary, "power_mw"),
                .memory_mb = field_number(summary, "memory_mb"),
                .source = field_source(summary, "source")};
    source of_slices = isnan(t.slices_ms) ? t.source : SOURCE_MEASURED;
    FOR_EACH (slice, report, "slices") {
        t.slices_ms += field_number(slice, "latency_ms");
        of_slices = weaker(of_slices, field_source(slice, "source"));
    }
    t.source = t.source == SOURCE_UNKNOWN ? of_slices : weaker(t.source, of_slices);
    if (!json_is_object(summary))
        t.latency_ms = t.slices_ms;

    /* Without a word on a figure's own source, it is no better than the plan's. */
    FOR_EACH (region, report, "regions") {
        source of_cpu = t.source, of_power = field_source(region, "power_source");
        FOR_EACH (candidate, region, "candidates")
            if (field_is(candidate, "name", "cpu"))
                of_cpu = field_source(candidate, "source");
        t.cpu_source = weaker(t.cpu_source, of_cpu);
        if (!isnan(field_number(region, "power_mw")))
            t.power_source = weaker(t.power_source, of_power);
    }
    if (field_count(report, "regions") == 0)
        t.cpu_source = t.power_source = t.source;
    return t;
}

bool report_is_offloaded(const json_t *node)
{
    return !field_is(node, "target", "cpu") && !field_is(node, "target", "host") &&
           !field_is(node, "target", "");
}

static const struct reason {
    const char *code, *gist;
    bool is_rejection;
} reasons[] = {
    {"faster", "fastest here", false},
    {"less_energy", "least energy here", false},
    {"small_gain", "the model would gain too little by moving it", false},
    {"hand_over", "moving it would cost more in hand-overs than it saves", false},
    {"side_by_side", "it runs while another device works", false},
    {"coverage", "policy=coverage", false},
    {"policy", "the policy asks for it", false},
    {"pinned", "pinned", false},
    {"limit", "keeps a limit", false},
    {"governor", "the governor asks for it", false},
    {"constant", "only constants", false},
    {"untimed", "the other target is an emulator; policy=coverage uses it", false},
    {"passed_over", "the other format's engine is not worth using", false},
    {"untuned", "no plan yet", false},
    {"excluded", "exclude_ops matches it", false},
    {"stepped_aside", "Deputy has stepped aside", false},
    {"no_backend", "there is no other target", true},
    {"not_claimed", "Deputy cannot write it out", true},
    {"hardware", "beyond the other target's hardware", true},
    {"unsupported", "the other target does not support it", true},
    {"partly_supported", "the other target needs other parameters", true},
    {"compile_failed", "the other target failed to compile it", true},
    {"run_failed", "the other target failed to run it", true},
    {"inaccurate", "too inaccurate on the other target", true},
    {"dropped", "the other target has been dropped", true},
};

static const struct reason *find_reason(const char *code)
{
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (strcmp(reasons[i].code, code) == 0)
            return &reasons[i];
    return NULL;
}

bool report_was_rejected(const json_t *node)
{
    const struct reason *r = find_reason(field_text(json_object_get(node, "reason"), "code"));
    return r && r->is_rejection;
}

words spell_reason(const char *code)
{
    const struct reason *r = find_reason(code);
    return spell_text(r ? r->gist : code, SENTENCE_WIDTH);
}

void write_heading(writer *w, const json_t *report)
{
    const char *name = field_text(json_object_get(report, "model"), "name");
    write_format(w, "%s", name[0] ? spell_text(name, SENTENCE_WIDTH).text : "Unnamed model");
    if (!field_is(report, "host", ""))
        write_format(w, " in %s", spell_field(report, "host", NAME_WIDTH).text);
    if (field_number(report, "threads") > 0)
        write_format(w, ", %s", spell_count(field_number(report, "threads"), "thread").text);
    if (!field_is(report, "policy", ""))
        write_format(w, ", policy %s", spell_field(report, "policy", NAME_WIDTH).text);
    write_format(w, "\n");
}

static bool any_region_is(const json_t *report, const char *state)
{
    const json_t *region;
    FOR_EACH (region, report, "regions")
        if (field_is(region, "state", state))
            return true;
    return false;
}

static void write_ratio(writer *w, double speedup)
{
    if (speedup >= 1.05)
        write_format(w, "%.1f times as fast as", speedup);
    else if (speedup <= 1 / 1.05)
        write_format(w, "%.1f times as slow as", 1 / speedup);
    else
        write_format(w, "about as fast as");
}

/* It says whether the calls contradict or replace the ratio that tuning found for one shape. */
static bool write_recent_calls(writer *w, const json_t *summary)
{
    double share = field_number(summary, "planned_share"),
           speedup = field_number(summary, "speedup");
    if (!(share >= 0 && share <= 1))
        return false;
    write_format(w, "A plan served %.0f%% of %s", floor(100 * share + 1e-6),
                 spell_count(field_number(summary, "recent_calls"), "recent call").text);
    bool has_speedup = share > 0 && isfinite(speedup) && speedup > 0;
    if (has_speedup) {
        write_format(w, ", and all together they ran ");
        write_ratio(w, speedup);
        write_format(w, " on the CPU alone (%s)",
                     source_name(field_source(summary, "speedup_source")));
    }
    write_format(w, ". ");
    return has_speedup || share < 1;
}

static void write_times(writer *w, const totals *t, bool with_ratio)
{
    double speedup = t->cpu_latency_ms / t->latency_ms;
    if (isnan(t->latency_ms)) {
        write_format(w, ", with no time known (%s).", source_name(t->source));
        return;
    }
    write_format(w, ": %s (%s)", spell_ms(t->latency_ms).text, source_name(t->source));
    if (isfinite(speedup) && speedup > 0) {
        write_format(w, with_ratio ? ", " : " on the input that was timed, against");
        if (with_ratio)
            write_ratio(w, speedup);
        write_format(w, " the CPU alone (%s", spell_ms(t->cpu_latency_ms).text);
        if (t->cpu_source != SOURCE_MEASURED || t->source != SOURCE_MEASURED)
            write_format(w, ", %s", source_name(t->cpu_source));
        write_format(w, ")");
    }
    write_format(w, ".");
}

static void write_offloaded(writer *w, const json_t *report, const tally *targets, size_t count)
{
    const char *verb = any_region_is(report, "estimate") ? "would run"
                       : count == 1                      ? "runs"
                                                         : "run";
    write_format(w, "%zu of %s %s on ", count,
                 spell_count((double)field_count(report, "nodes"), "node").text, verb);
    if (targets->count > 3)
        write_format(w, "%zu targets", targets->count);
    for (size_t i = 0; targets->count <= 3 && i < targets->count; i++) {
        const char *joint = i + 1 < targets->count ? ", " : " and ";
        write_format(w, "%s%s", i > 0 ? joint : "",
                     spell_field(targets->rows[i].examples[0], "target", NAME_WIDTH).text);
    }
}

void write_verdict(writer *w, const json_t *report)
{
    const json_t *node, *limit;
    tally targets = {0};
    size_t claimed = 0, offloaded = 0, rewritten = 0, missed = 0;
    FOR_EACH (node, report, "nodes") {
        claimed += !field_is(node, "target", "host");
        rewritten += field_count(node, "rewrites") > 0;
        offloaded += report_is_offloaded(node);
        if (report_is_offloaded(node))
            tally_add(&targets, node, 1, "%s", field_text(node, "target"));
    }
    tally_sort(&targets);

    totals t = report_totals(report);
    const json_t *first_reason =
        json_object_get(json_array_get(json_object_get(report, "nodes"), 0), "reason");
    bool untuned = json_is_false(json_object_get(report, "tuned"));
    bool calls_tell_more = claimed > 0 && !any_region_is(report, "estimate") &&
                           write_recent_calls(w, json_object_get(report, "summary"));
    if (offloaded > 0) {
        write_offloaded(w, report, &targets, offloaded);
        write_times(w, &t, !calls_tell_more);
    } else if (rewritten > 0) {
        write_format(w, "Everything runs on the CPU, with %zu of %s rewritten", rewritten,
                     spell_count((double)field_count(report, "nodes"), "node").text);
        write_times(w, &t, !calls_tell_more);
    } else if (field_is(first_reason, "code", "stepped_aside")) {
        write_format(w, "Deputy has stepped aside, and the host runs the whole model: %s.",
                     spell_field(first_reason, "text", SENTENCE_WIDTH).text);
    } else if (claimed == 0) {
        write_format(w, "Deputy has claimed no nodes: the host runs the whole model.");
    } else if (isnan(t.latency_ms)) {
        write_format(w, "Everything runs on the CPU.");
    } else {
        write_format(w, "Everything runs on the CPU: %s (%s).", spell_ms(t.latency_ms).text,
                     source_name(t.source));
    }
    if (untuned && claimed > 0)
        write_format(w, " Tuning has not finished.");
    FOR_EACH (limit, report, "limits")
        missed += json_is_false(json_object_get(limit, "met"));
    if (missed > 0)
        write_format(w, " %s missed.", spell_count((double)missed, "limit").text);
    tally_finish(&targets, w);
}
