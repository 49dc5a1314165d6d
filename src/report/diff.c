/* What changed between two reports, and whether any of it is a regression. */
#include "report/report.h"

#include "base/text.h"
#include "report/sections.h"

#include <math.h>
#include <string.h>

#define MAX_ROWS 8
#define LEAST_MS 0.001      /* Less than a clock can be trusted with. */
#define LEAST_ERROR 1e-6    /* Rounding in float32. */
#define SHARE_OF_BUDGET 0.1 /* A drift that uses up less of the budget is noise. */

typedef struct comparison {
    writer w;
    const json_t *before, *after;
    double threshold;
    bool same_model, times_compare;
    size_t regressions;
} comparison;

/* Ends a line. */
static void judge(comparison *c, bool regressed)
{
    c->regressions += regressed;
    write_format(&c->w, "\t%s\n", regressed ? "REGRESSION" : "");
}

static bool grew(const comparison *c, double before, double after, double least)
{
    return after > before * (1 + c->threshold) && after - before > least;
}

static void write_change(writer *w, const char *name, words before, words after, double ratio)
{
    write_format(w, "  %s\t%s\t->\t%s\t", name, before.text, after.text);
    if (isfinite(ratio))
        write_format(w, "%+.1f%%", fmin(100 * (ratio - 1), 1e9));
}

static void compare_setting(writer *w, const char *name, const json_t *a, const json_t *b,
                            const char *key)
{
    a = json_object_get(a, key);
    b = json_object_get(b, key);
    if (json_is_string(a) && json_is_string(b) && !json_equal(a, b))
        write_format(w, "%s changed from %s to %s.\n", name,
                     spell_text(json_string_value(a), 80).text,
                     spell_text(json_string_value(b), 80).text);
    if (json_is_number(a) && json_is_number(b) && !json_equal(a, b))
        write_format(w, "%s changed from %g to %g.\n", name, json_number_value(a),
                     json_number_value(b));
}

static const json_t *find_named(const json_t *report, const char *list, const json_t *like)
{
    const json_t *item;
    FOR_EACH (item, report, list)
        if (field_is(item, "name", field_text(like, "name")))
            return item;
    return NULL;
}

static void compare_settings(comparison *c)
{
    if (!c->same_model)
        write_format(&c->w, "The model changed: nodes are matched by their outputs' names.\n");
    compare_setting(&c->w, "Deputy", c->before, c->after, "version");
    compare_setting(&c->w, "The host", c->before, c->after, "host");
    compare_setting(&c->w, "The processor", c->before, c->after, "processor");
    compare_setting(&c->w, "The policy", c->before, c->after, "policy");
    compare_setting(&c->w, "The thread count", c->before, c->after, "threads");
    const json_t *was;
    FOR_EACH (was, c->before, "backends") {
        const json_t *now = find_named(c->after, "backends", was);
        words name = spell_field(was, "name", NAME_WIDTH);
        compare_setting(&c->w, name.text, was, now, "device");
        compare_setting(&c->w, name.text, was, now, "version");
        if (json_is_true(json_object_get(was, "usable")) &&
            json_is_false(json_object_get(now, "usable")))
            write_format(&c->w, "%s can no longer be used: %s\n", name.text,
                         spell_field(now, "problem", SENTENCE_WIDTH).text);
    }
}

typedef struct figure {
    const char *name, *unit;
    double before, after;
    source before_source, after_source;
    double least; /* The smallest growth that can be a regression. */
} figure;

static void compare_totals(comparison *c)
{
    totals a = report_totals(c->before), b = report_totals(c->after);
    const figure figures[] = {
        {"latency", " ms", a.latency_ms, b.latency_ms, a.source, b.source, LEAST_MS},
        {"sum of slices", " ms", a.slices_ms, b.slices_ms, a.source, b.source, LEAST_MS},
        {"CPU alone", " ms", a.cpu_latency_ms, b.cpu_latency_ms, a.cpu_source, b.cpu_source,
         INFINITY},
        {"power", " mW", a.power_mw, b.power_mw, a.power_source, b.power_source, 1},
        {"memory", " MB", a.memory_mb, b.memory_mb, a.source, b.source, 1},
        {"slices", "", (double)field_count(c->before, "slices"),
         (double)field_count(c->after, "slices"), SOURCE_MEASURED, SOURCE_MEASURED, INFINITY},
    };
    for (const figure *f = figures; f < figures + COUNT_OF(figures); f++) {
        if (isnan(f->before) && isnan(f->after))
            continue;
        write_change(
            &c->w, f->name, spell_sourced(spell_number(f->before, f->unit), f->before_source),
            spell_sourced(spell_number(f->after, f->unit), f->after_source), f->after / f->before);
        judge(c, grew(c, f->before, f->after, f->least));
    }
    c->times_compare = !isnan(a.latency_ms) && !isnan(b.latency_ms);
}

static double fallback_share(const json_t *report)
{
    const json_t *counters = json_object_get(report, "counters");
    return field_number(counters, "fallbacks") / fmax(field_number(counters, "runs"), 1);
}

static void compare_fallbacks(comparison *c)
{
    double before = fallback_share(c->before), after = fallback_share(c->after);
    if (!(before > 0 || after > 0))
        return;
    write_change(&c->w, "calls that fell back", spell_percent(before), spell_percent(after),
                 after / before);
    judge(c, grew(c, before, after, 0));
}

static void compare_limits(comparison *c)
{
    const json_t *now;
    FOR_EACH (now, c->after, "limits") {
        bool was_missed =
            json_is_false(json_object_get(find_named(c->before, "limits", now), "met"));
        bool is_missed = json_is_false(json_object_get(now, "met"));
        if (!was_missed && !is_missed)
            continue;
        write_change(&c->w, spell_field(now, "name", NAME_WIDTH).text,
                     spell_text(was_missed ? "missed" : "not missed", NAME_WIDTH),
                     spell_text(is_missed ? "missed" : "not missed", NAME_WIDTH), NAN);
        judge(c, !was_missed);
    }
}

static void compare_accuracy(comparison *c)
{
    const json_t *region, *output;
    tally former = {0};
    FOR_EACH (region, c->before, "regions")
        FOR_EACH (output, json_object_get(region, "accuracy"), "outputs")
            tally_add(&former, output, 0, "%s", spell_field(output, "name", 400).text);
    size_t shown = 0;
    FOR_EACH (region, c->after, "regions") {
        FOR_EACH (output, json_object_get(region, "accuracy"), "outputs") {
            const tally_row *row = tally_find(&former, spell_field(output, "name", 400).text);
            double before = row ? field_number(row->examples[0], "error") : NAN;
            double after = field_number(output, "error"), budget = field_number(output, "budget");
            bool regressed = grew(c, before, after, fmax(SHARE_OF_BUDGET * budget, LEAST_ERROR)) ||
                             (after > budget && !(before > budget));
            if (!regressed && (before == after || isnan(after) || shown++ >= MAX_ROWS))
                continue;
            words name;
            text_format(name.text, sizeof name.text, "error of %s",
                        spell_field(output, "name", NAME_WIDTH).text);
            write_change(&c->w, name.text, spell_percent(before), spell_percent(after),
                         after / before);
            judge(c, regressed);
        }
    }
    tally_finish(&former, &c->w);
}

static words node_key(const comparison *c, const json_t *node)
{
    const char *output = json_string_value(json_array_get(json_object_get(node, "outputs"), 0));
    words key;
    text_format(key.text, sizeof key.text, "%.15g %s", field_number(node, "subgraph"),
                !c->same_model && output ? spell_text(output, 400).text
                                         : spell_count(field_number(node, "index"), "").text);
    return key;
}

static const json_t *former_node(const comparison *c, const tally *former, const json_t *node)
{
    const tally_row *row = tally_find(former, node_key(c, node).text);
    return row ? row->examples[0] : NULL;
}

static void write_moves(comparison *c, const tally *former, tally *moves)
{
    tally_sort(moves);
    write_format(&c->w, moves->count > 0 ? "\nMoved\n" : "\nNo node moved.\n");
    for (size_t i = 0; i < moves->count && i < MAX_ROWS; i++) {
        const json_t *node = moves->rows[i].examples[0];
        write_format(&c->w, "  %s from %s to %s: %s\n",
                     spell_count((double)moves->rows[i].count, "node").text,
                     spell_field(former_node(c, former, node), "target", NAME_WIDTH).text,
                     spell_field(node, "target", NAME_WIDTH).text,
                     spell_reason(field_text(json_object_get(node, "reason"), "code")).text);
        write_node_names(&c->w, &moves->rows[i], "    ");
    }
    if (moves->count > MAX_ROWS)
        write_format(&c->w, "  and %zu more kinds of move\n", moves->count - MAX_ROWS);
}

static void write_slowed(comparison *c, const tally *former, tally *slowed)
{
    tally_sort(slowed);
    if (slowed->count > 0)
        write_format(&c->w, "\nThe nodes that slowed most (%s)\n",
                     source_name(report_totals(c->after).source));
    size_t from = c->w.length;
    for (size_t i = 0; i < slowed->count && i < MAX_ROWS; i++) {
        const json_t *node = slowed->rows[i].examples[0];
        double before = field_number(former_node(c, former, node), "latency_ms");
        double after = field_number(node, "latency_ms");
        write_change(&c->w, spell_node(node).text, spell_ms(before), spell_ms(after),
                     after / before);
        write_format(&c->w, "\n");
    }
    writer_align(&c->w, from, "lrlrr");
}

static void compare_nodes(comparison *c)
{
    const json_t *node;
    tally former = {0}, moves = {0}, slowed = {0};
    size_t offloaded = 0, lost = 0, added = 0;
    FOR_EACH (node, c->before, "nodes") {
        tally_add(&former, node, 0, "%s", node_key(c, node).text);
        offloaded += report_is_offloaded(node);
    }
    FOR_EACH (node, c->after, "nodes") {
        const json_t *was = former_node(c, &former, node);
        double before = field_number(was, "latency_ms"), after = field_number(node, "latency_ms");
        added += !was;
        lost += report_is_offloaded(was) && !report_is_offloaded(node) && report_was_rejected(node);
        if (was && !field_is(was, "target", field_text(node, "target")))
            tally_add(&moves, node, 1, "%s\n%s\n%s", field_text(was, "target"),
                      field_text(node, "target"),
                      field_text(json_object_get(node, "reason"), "code"));
        if (grew(c, before, after, LEAST_MS))
            tally_add(&slowed, node, after - before, "%zu", slowed.count);
    }
    write_moves(c, &former, &moves);
    if (added > 0)
        write_format(&c->w, "%s with no match in the old report.\n",
                     spell_count((double)added, "node").text);
    if (!c->times_compare && (double)lost > c->threshold * (double)offloaded) {
        write_format(&c->w, "REGRESSION: %zu of %s can no longer leave the CPU.\n", lost,
                     spell_count((double)offloaded, "node").text);
        c->regressions++;
    }
    write_slowed(c, &former, &slowed);
    tally_finish(&former, &c->w);
    tally_finish(&moves, &c->w);
    tally_finish(&slowed, &c->w);
}

deputy_status report_diff(const json_t *before, const json_t *after, double threshold, char **out,
                          bool *out_regressed)
{
    *out = NULL;
    *out_regressed = false;
    TRY(status_context(report_check_schema(before), "the old report"));
    TRY(status_context(report_check_schema(after), "the new report"));
    if (!(threshold >= 0))
        return fail(DEPUTY_INVALID, "the threshold is %g; it must be 0 or more", threshold);
    comparison c = {.w = writer_start(), .before = before, .after = after, .threshold = threshold};
    c.same_model = field_is(json_object_get(before, "model"), "fingerprint",
                            field_text(json_object_get(after, "model"), "fingerprint"));
    write_heading(&c.w, after);
    compare_settings(&c);
    write_format(&c.w, "\n");
    size_t from = c.w.length;
    compare_totals(&c);
    compare_fallbacks(&c);
    compare_accuracy(&c);
    compare_limits(&c);
    writer_align(&c.w, from, "lrlrr");
    compare_nodes(&c);
    write_format(&c.w, "\n%s past the threshold of %s.\n",
                 c.regressions > 0 ? spell_count((double)c.regressions, "regression").text
                                   : "No regression",
                 spell_percent(threshold).text);
    TRY(writer_finish(&c.w, out));
    *out_regressed = c.regressions > 0;
    return DEPUTY_OK;
}
