/* The plan as a short text for a terminal. */
#include "report/report.h"

#include "base/text.h"
#include "report/sections.h"

#include <math.h>
#include <stdlib.h>

#define MAX_REJECTIONS 6
#define MAX_CANDIDATES 6
#define MAX_REWRITES 8
#define MAX_OUTPUTS 4
#define MAX_LIMITS 8
#define MAX_ADVICE 3
#define MAX_UNUSED 7
#define MAX_EVENTS 5

static void write_costs(writer *w, const json_t *report)
{
    totals t = report_totals(report);
    const json_t *region;
    bool provisional = false, on_probation = false;
    FOR_EACH (region, report, "regions") {
        provisional |= json_is_true(json_object_get(region, "provisional"));
        on_probation |= field_is(region, "state", "probation");
    }
    if (!isnan(t.power_mw))
        write_format(w, "Power: %s (%s).\n", spell_number(t.power_mw, " mW").text,
                     source_name(t.power_source));
    if (provisional)
        write_format(w, "The times are rough: the machine was busy during the race.\n");
    if (on_probation)
        write_format(w, "On probation: answers are compared with the CPU's until enough real "
                        "inputs have passed.\n");
}

static const json_t *costliest_region(const json_t *report)
{
    const json_t *region, *found = NULL;
    FOR_EACH (region, report, "regions")
        if (!found ||
            field_number(region, "cpu_latency_ms") > fmax(field_number(found, "cpu_latency_ms"), 0))
            found = region;
    return found;
}

static void write_candidates(writer *w, const json_t *report)
{
    const json_t *region = costliest_region(report), *c;
    if (field_count(region, "candidates") < 2)
        return;
    write_format(w, "\nPlans compared");
    if (field_count(report, "regions") > 1)
        write_format(w, ", in the costliest of %zu regions", field_count(report, "regions"));
    write_format(w, "\n");
    size_t from = w->length, shown = 0;
    FOR_EACH (c, region, "candidates") {
        bool chosen = json_is_true(json_object_get(c, "chosen"));
        if (shown++ >= MAX_CANDIDATES && !chosen)
            continue;
        write_format(
            w, "  %s\t%s\t%s\t", spell_field(c, "name", NAME_WIDTH).text,
            spell_count(field_number(c, "slices"), "slice").text,
            spell_sourced(spell_ms(field_number(c, "latency_ms")), field_source(c, "source")).text);
        if (field_number(c, "error") > 0)
            write_format(w, "error %s", spell_percent(field_number(c, "error")).text);
        write_format(w, "\t%s\n", chosen ? "chosen" : spell_field(c, "note", SENTENCE_WIDTH).text);
    }
    writer_align(w, from, "llrl");
}

static void write_rewrites(writer *w, const json_t *report)
{
    const json_t *node, *name;
    tally passes = {0};
    FOR_EACH (node, report, "nodes")
        FOR_EACH (name, node, "rewrites")
            if (json_is_string(name))
                tally_add(&passes, name, 1, "%s", json_string_value(name));
    tally_sort(&passes);
    if (passes.count > 0)
        write_format(w, "\nRewrites\n");
    size_t from = w->length;
    for (size_t i = 0; i < passes.count && i < MAX_REWRITES; i++)
        write_format(w, "  %s\t%s\n",
                     spell_text(json_string_value(passes.rows[i].examples[0]), NAME_WIDTH).text,
                     spell_count(passes.rows[i].weight, "node").text);
    writer_align(w, from, "lr");
    if (passes.count > MAX_REWRITES)
        write_format(w, "  and %zu more\n", passes.count - MAX_REWRITES);
    tally_finish(&passes, w);
}

static void write_output(writer *w, const json_t *output)
{
    double error = field_number(output, "error"), budget = field_number(output, "budget");
    double floor = field_number(output, "floor"), top1 = field_number(output, "top1_agreement");
    write_format(w, "  %s\terror %s", spell_field(output, "name", NAME_WIDTH).text,
                 spell_percent(error).text);
    if (!isnan(error) && !isnan(budget))
        write_format(w, ", %s its budget of %s", error <= budget ? "within" : "OVER",
                     spell_percent(budget).text);
    if (floor > 0)
        write_format(w, " (noise floor %s)", spell_percent(floor).text);
    if (!isnan(top1))
        write_format(w, "; top-1 agrees on %s", spell_percent(top1).text);
    write_format(w, "\n");
}

static void write_accuracy(writer *w, const json_t *report)
{
    const json_t *region, *output;
    tally outputs = {0};
    double real = NAN, synthetic = 0; /* Those of the region with the least evidence. */
    const char *judged_on = "";
    FOR_EACH (region, report, "regions") {
        const json_t *accuracy = json_object_get(region, "accuracy");
        judged_on = judged_on[0] ? judged_on : field_text(accuracy, "judged_on");
        FOR_EACH (output, accuracy, "outputs") {
            double share = field_number(output, "error") / field_number(output, "budget");
            tally_add(&outputs, output, share, "%zu", outputs.count);
            real = fmin(real, field_number(accuracy, "real_samples"));
            synthetic = fmax(synthetic, field_number(accuracy, "synthetic_samples"));
        }
    }
    tally_sort(&outputs);
    if (outputs.count > 0) {
        write_format(w, "\nAccuracy against the CPU");
        if (real > 0)
            write_format(w, ", on %s", spell_count(real, "real sample").text);
        if (synthetic > 0)
            write_format(w, "%s %s (--samples takes real ones)", real > 0 ? " and" : ", on",
                         spell_count(synthetic, "synthetic sample").text);
        if (judged_on[0])
            write_format(w, "\n  The device did not run: its slices were judged on %s.",
                         spell_text(judged_on, SENTENCE_WIDTH).text);
        write_format(w, "\n");
    }
    size_t from = w->length;
    for (size_t i = 0; i < outputs.count && i < MAX_OUTPUTS; i++)
        write_output(w, outputs.rows[i].examples[0]);
    writer_align(w, from, "l");
    if (outputs.count > MAX_OUTPUTS)
        write_format(w, "  and %zu more, further from their budgets\n",
                     outputs.count - MAX_OUTPUTS);
    tally_finish(&outputs, w);
}

static void write_truth(writer *w, const json_t *report)
{
    const json_t *region;
    FOR_EACH (region, report, "regions") {
        const json_t *truth = json_object_get(region, "truth");
        if (isnan(field_number(truth, "plan")))
            continue;
        write_format(w, "\n%s on %s: %.2f%% on the CPU alone, %.2f%% with this plan\n",
                     field_is(truth, "measure", "miou") ? "mIoU" : "Top-1 accuracy",
                     spell_count(field_number(truth, "samples"), "labelled sample").text,
                     100 * field_number(truth, "host"), 100 * field_number(truth, "plan"));
        return;
    }
}

static void write_unused(writer *w, const json_t *report)
{
    const json_t *backend;
    size_t shown = 0;
    FOR_EACH (backend, report, "backends") {
        const json_t *unused = json_object_get(backend, "unused");
        if (!json_is_object(unused) || shown++ >= MAX_UNUSED)
            continue;
        write_format(
            w, "\nNo node is on %s: %s\n  Try: %s\n", spell_field(backend, "name", NAME_WIDTH).text,
            field_is(unused, "code", "unusable") ? "it cannot be used"
                                                 : spell_field(unused, "text", SENTENCE_WIDTH).text,
            spell_field(unused, "remedy", SENTENCE_WIDTH).text);
    }
}

static void write_limits(writer *w, const json_t *report)
{
    totals t = report_totals(report);
    const json_t *limit;
    size_t shown = 0;
    FOR_EACH (limit, report, "limits") {
        if (shown == MAX_LIMITS)
            break;
        const json_t *met = json_object_get(limit, "met");
        double value = field_number(limit, "value"), bound = field_number(limit, "limit");
        source s = field_is(limit, "name", "max_power_mw") ? t.power_source : t.source;
        write_format(w, "%s  %s=%g ", shown++ == 0 ? "\nLimits\n" : "",
                     spell_field(limit, "name", NAME_WIDTH).text, bound);
        if (!json_is_boolean(met) && !field_is(limit, "note", ""))
            write_format(w, "is NOT VERIFIED: %s\n",
                         spell_field(limit, "note", SENTENCE_WIDTH).text);
        else if (!json_is_boolean(met) && !isnan(value))
            write_format(w,
                         "is NOT VERIFIED on the model's outputs; `deputy check` measures them\n");
        else if (isnan(value))
            write_format(w, "%s: no figure is known\n",
                         json_is_false(met) ? "is MISSED" : "is not checked");
        else
            write_format(w, "%s: %g (%s)\n", json_is_true(met) ? "is met" : "is MISSED", value,
                         source_name(s));
    }
}

static void write_advice(writer *w, const json_t *report)
{
    /* A gain comes from the planner's sums, so it is at best an estimate. */
    source s =
        report_totals(report).source == SOURCE_SIMULATED ? SOURCE_SIMULATED : SOURCE_ESTIMATED;
    const json_t *advice;
    size_t shown = 0;
    FOR_EACH (advice, report, "advice") {
        if (shown == 0)
            write_format(w, "\nAdvice (%s)\n", source_name(s));
        if (shown++ < MAX_ADVICE)
            write_format(w, "  %s\n", spell_field(advice, "text", SENTENCE_WIDTH).text);
    }
}

static void write_events(writer *w, const json_t *report)
{
    const json_t *event;
    tally kinds = {0};
    FOR_EACH (event, report, "events")
        if (!field_is(event, "level", "info"))
            tally_add(&kinds, event, fmax(field_number(event, "count"), 1), "%s\n%s",
                      field_text(event, "kind"), field_text(event, "target"));
    const json_t *counters = json_object_get(report, "counters");
    double fallbacks = field_number(counters, "fallbacks");
    if (kinds.count > 0 || fallbacks > 0)
        write_format(w, "\nEvents\n");
    for (size_t i = 0; i < kinds.count && i < MAX_EVENTS; i++) {
        event = kinds.rows[i].examples[0];
        write_format(w, "  %s%s%s", spell_field(event, "kind", NAME_WIDTH).text,
                     field_is(event, "target", "") ? "" : " on ",
                     spell_field(event, "target", NAME_WIDTH).text);
        if (kinds.rows[i].weight > 1)
            write_format(w, ", %s", spell_count(kinds.rows[i].weight, "time").text);
        write_format(w, ": %s\n", spell_field(event, "text", SENTENCE_WIDTH).text);
    }
    if (kinds.count > MAX_EVENTS)
        write_format(w, "  and %s\n",
                     spell_count((double)(kinds.count - MAX_EVENTS), "more kind").text);
    if (fallbacks > 0)
        write_format(w, "  %s in %s\n", spell_count(fallbacks, "fallback").text,
                     spell_count(field_number(counters, "runs"), "call").text);
    tally_finish(&kinds, w);
}

deputy_status report_text(const json_t *report, char **out)
{
    *out = NULL;
    TRY(report_check_schema(report));
    writer w = writer_start();
    write_heading(&w, report);
    write_verdict(&w, report);
    write_format(&w, "\n");
    write_costs(&w, report);
    write_slices(&w, report);
    write_unused(&w, report);
    write_rewrites(&w, report);
    write_candidates(&w, report);
    write_rejections(&w, report, MAX_REJECTIONS);
    write_accuracy(&w, report);
    write_truth(&w, report);
    write_limits(&w, report);
    write_advice(&w, report);
    write_events(&w, report);
    return writer_finish(&w, out);
}

deputy_status report_exit_line(const json_t *report, char **out)
{
    char *verdict = NULL;
    writer w = writer_start();
    write_verdict(&w, report);
    TRY(writer_finish(&w, &verdict));
    const json_t *model = json_object_get(report, "model");
    json_t *line = json_pack("{ss ss sO* so}", "name", field_text(model, "name"), "fingerprint",
                             field_text(model, "fingerprint"), "calls",
                             json_object_get(json_object_get(report, "counters"), "runs"), "text",
                             text_json(verdict));
    free(verdict);
    w = writer_start();
    write_json(&w, line);
    json_decref(line);
    return writer_finish(&w, out);
}
