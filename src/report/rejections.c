/* What keeps nodes off a target, as text for a terminal. */
#include "report/sections.h"

#include <string.h>

#define MOST_UNUSABLE 16

static const json_t *verdict_of(const json_t *node, const char *target)
{
    return json_object_get(json_object_get(node, "targets"), target);
}

/* A blamed node is named. One that is refused for what it is goes with the others of its op. */
static bool is_blame(const json_t *verdict)
{
    return field_is(verdict, "filter", "accuracy") || field_is(verdict, "filter", "fault");
}

static void write_refusal(writer *w, const tally_row *row, const json_t *verdict)
{
    const char *code = field_text(verdict, "code");
    words why = field_is(verdict, "text", "") ? spell_text(code, NAME_WIDTH)
                                              : spell_field(verdict, "text", SENTENCE_WIDTH);
    if (!is_blame(verdict)) {
        write_format(w, "%zu %s: %s\n", row->count,
                     spell_field(row->examples[0], "op", NAME_WIDTH).text, why.text);
        return;
    }
    write_format(w, "%s %s%s %s\n", spell_count((double)row->count, "node").text,
                 field_is(verdict, "filter", "accuracy") ? "inaccurate" : "failed",
                 row->count > 1 ? "; the first:" : ":", why.text);
    write_node_names(w, row, "\t  ");
}

/* A row's label is the target that refused, or NULL for nodes that were not claimed. */
static void write_rows(writer *w, tally *t, const char *title, size_t max_rows)
{
    tally_sort(t);
    if (t->count > 0)
        write_format(w, "\n%s\n", title);
    size_t from = w->length, left_out = 0;
    for (size_t i = 0; i < t->count; i++) {
        const tally_row *row = &t->rows[i];
        if (i >= max_rows) {
            left_out += row->count;
        } else if (row->label) {
            write_format(w, "  %s\t", spell_text(row->label, NAME_WIDTH).text);
            write_refusal(w, row, verdict_of(row->examples[0], row->label));
        } else {
            write_format(w, "  ");
            write_refusal(w, row, json_object_get(row->examples[0], "reason"));
        }
    }
    writer_align(w, from, "l");
    if (left_out > 0)
        write_format(w, "  and %zu more\n", left_out);
    tally_finish(t, w);
}

static void write_unusable(writer *w, const json_t *report)
{
    const json_t *backend;
    size_t count = 0;
    FOR_EACH (backend, report, "backends") {
        if (!json_is_false(json_object_get(backend, "usable")) || count == MOST_UNUSABLE)
            continue;
        write_format(w, "%s  %s: %s\n", count++ == 0 ? "\nBackends that cannot be used\n" : "",
                     spell_field(backend, "name", NAME_WIDTH).text,
                     spell_field(backend, "problem", (size_t)2 * SENTENCE_WIDTH).text);
    }
}

void write_rejections(writer *w, const json_t *report, size_t max_rows)
{
    tally unclaimed = {0}, refused = {0};
    const json_t *node;
    FOR_EACH (node, report, "nodes") {
        const char *op = field_text(node, "op"), *target;
        if (field_is(node, "target", "host"))
            tally_add(&unclaimed, node, 1, "%s\n%s", op,
                      field_text(json_object_get(node, "reason"), "code"));
        json_t *verdicts = json_object_get(node, "targets"), *verdict;
        json_object_foreach (verdicts, target, verdict) {
            bool blame = is_blame(verdict);
            /* A node may be refused as it was written, and still be there in int8. */
            if (field_is(verdict, "filter", "") || field_is(verdict, "code", "passed_over") ||
                (!blame && field_is(node, "target", target)))
                continue;
            tally_row *row = tally_add(&refused, node, blame ? 1e6 : 1, "%s\n%s\n%s\n%s", target,
                                       field_text(verdict, "filter"), field_text(verdict, "code"),
                                       blame ? "" : op);
            if (row->count == 1)
                row->label = target;
        }
    }
    write_rows(w, &unclaimed, "Left to the host, and not timed", max_rows);
    write_unusable(w, report);
    write_rows(w, &refused, "Ruled out", max_rows);
}
