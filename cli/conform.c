/* deputy conform: prints what the library found as a matrix, with the faults below it. */
#include "model.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define NAME_WIDTH 36
#define CELL_WIDTH 10
#define MAX_COLUMNS 16

/* A case is named ROW/TYPE. */
static const char *type_of(const json_t *result)
{
    return strrchr(reply_text(result, "case"), '/') + 1;
}

static int row_length(const json_t *result)
{
    return (int)(type_of(result) - 1 - reply_text(result, "case"));
}

static bool same_row(const json_t *a, const json_t *b)
{
    return strncmp(reply_text(a, "case"), reply_text(b, "case"), (size_t)row_length(a) + 1) == 0;
}

static bool is_fault(const json_t *result)
{
    return json_is_true(json_object_get(result, "fault"));
}

static const char *cell_text(const json_t *result, char *out, size_t size)
{
    const char *outcome = reply_text(result, "outcome");
    double error = reply_number(result, "error");
    if (is_fault(result))
        return text_format(out, size, "%s%s", outcome, reply_text(result, "known")[0] ? "*" : "!");
    if (strcmp(outcome, "right") != 0)
        return outcome;
    return error == 0 ? "exact" : text_format(out, size, "%.1e", error);
}

typedef struct matrix {
    const json_t *results;
    const char *target;
    const char *types[MAX_COLUMNS];
    size_t type_count;
} matrix;

static size_t column_of(matrix *m, const json_t *result)
{
    size_t column = 0;
    while (column < m->type_count && strcmp(m->types[column], type_of(result)) != 0)
        column++;
    if (column == m->type_count && column < MAX_COLUMNS - 1)
        m->types[m->type_count++] = type_of(result);
    return column;
}

static bool is_on(const json_t *result, const char *target)
{
    return strcmp(reply_text(result, "target"), target) == 0;
}

/* Prints the row that starts at result `first`, and returns where the next may start. */
static size_t print_row(matrix *m, size_t first)
{
    const json_t *head = json_array_get(m->results, first), *cells[MAX_COLUMNS] = {NULL}, *r;
    const char *refusal = "";
    size_t end = first, width = 0;
    for (; (r = json_array_get(m->results, end)) && same_row(head, r); end++) {
        if (!is_on(r, m->target))
            continue;
        cells[column_of(m, r)] = r;
        if (!refusal[0] && strcmp(reply_text(r, "outcome"), "refused") == 0)
            refusal = reply_text(r, "text");
    }
    for (size_t i = 0; i < m->type_count; i++)
        width = cells[i] || refusal[0] ? i + 1 : width;
    printf("%-*.*s", NAME_WIDTH, row_length(head), reply_text(head, "case"));
    for (size_t i = 0; i < width; i++) {
        char text[32];
        printf("%*s", CELL_WIDTH, cells[i] ? cell_text(cells[i], text, sizeof text) : "");
    }
    printf("%s%.100s\n", refusal[0] ? "  " : "", SAFE(refusal));
    return end;
}

static void print_matrix(const json_t *results, const char *target)
{
    matrix m = {.results = results, .target = target};
    size_t count = json_array_size(results);
    for (size_t i = 0; i < count; i++)
        if (is_on(json_array_get(results, i), target))
            column_of(&m, json_array_get(results, i));
    printf("\n%-*s", NAME_WIDTH, SAFE(target));
    for (size_t i = 0; i < m.type_count; i++)
        printf("%*s", CELL_WIDTH, m.types[i]);
    putchar('\n');
    for (size_t i = 0; i < count;)
        i = is_on(json_array_get(results, i), target) ? print_row(&m, i) : i + 1;
}

/* Whether no earlier result has the same text under `key`. */
static bool is_first(const json_t *results, size_t at, const char *key)
{
    for (size_t i = 0; i < at; i++)
        if (strcmp(reply_text(json_array_get(results, i), key),
                   reply_text(json_array_get(results, at), key)) == 0)
            return false;
    return true;
}

/* Those that are listed with this reason, or with "" those that are not listed. */
static void print_faults(const json_t *results, const char *reason)
{
    size_t i, count = 0;
    const json_t *r;
    json_array_foreach (results, i, r) {
        if (!is_fault(r) || strcmp(reply_text(r, "known"), reason) != 0)
            continue;
        if (count++ == 0)
            printf("\n%s%s\n", reason[0] ? "* Known: " : "! Not listed:", SAFE(reason));
        printf("  %s on %s: %s\n", reply_text(r, "case"), SAFE(reply_text(r, "target")),
               SAFE(reply_text(r, "text")));
    }
}

static void print_totals(const json_t *found)
{
    const json_t *results = json_object_get(found, "results"), *item;
    size_t i;
    printf("\n%zu results", json_array_size(results));
    json_array_foreach (results, i, item) {
        if (!is_first(results, i, "outcome"))
            continue;
        size_t count = 0;
        for (size_t k = i; k < json_array_size(results); k++)
            count += !strcmp(reply_text(json_array_get(results, k), "outcome"),
                             reply_text(item, "outcome"));
        printf("%s %zu %s", i ? "," : ":", count, reply_text(item, "outcome"));
    }
    json_array_foreach (json_object_get(found, "features"), i, item)
        printf("%s%s", i ? ", " : ".\nOptional features that worked: ", json_string_value(item));
    puts(".");
    if (json_is_true(json_object_get(found, "given_up")))
        puts("The backend kept hanging, so the remaining cases were not tried.");
}

static void print_findings(const json_t *found)
{
    const json_t *results = json_object_get(found, "results"), *item;
    size_t i;
    printf("%s: %s; %s\nA number is the relative error against cpu.\n",
           SAFE(reply_text(found, "backend")), SAFE(reply_text(found, "device")),
           SAFE(reply_text(found, "version")));
    json_array_foreach (results, i, item)
        if (is_first(results, i, "target"))
            print_matrix(results, reply_text(item, "target"));
    json_array_foreach (results, i, item)
        if (reply_text(item, "known")[0] && is_first(results, i, "known"))
            print_faults(results, reply_text(item, "known"));
    print_faults(results, "");
    json_array_foreach (json_object_get(found, "stale"), i, item)
        printf("%sStale: %s is listed as %s, which was not seen: %s\n", i ? "" : "\n",
               SAFE(reply_text(item, "cases")), reply_text(item, "outcome"),
               SAFE(reply_text(item, "reason")));
    print_totals(found);
}

static deputy_status conform(command_line *call)
{
    const deputy_option changes[] = {{"backends", call->operands[0]}, {NULL, NULL}};
    deputy_options *given = NULL;
    char *text = NULL;
    json_t *found = NULL;
    TRY(arguments_options(call, changes, &given));
    deputy_status status = library_call(
        deputy_conform(given, flag_text(call, "cases"), flag_text(call, "known"), &text));
    deputy_options_destroy(given);
    TRY(status);
    TRY(reply_parse(text, &found));
    double unlisted = reply_number(found, "unlisted_faults");
    if (flag_text(call, "json")) {
        TRY(terminal_print_json(found));
    } else {
        print_findings(found);
        json_decref(found);
    }
    if (unlisted > 0)
        return fail(DEPUTY_FAILED, "%.0f %s not among the backend's known faults", unlisted,
                    unlisted == 1 ? "fault is" : "faults are");
    return DEPUTY_OK;
}

const command conform_command = {
    .name = "conform",
    .operands = {"BACKEND"},
    .summary = "Try a backend on generated models, against the CPU",
    .description = "Runs a few hundred small models in both formats, over types, shapes and "
                   "awkward parameters, and prints what the backend takes and how right it is. It "
                   "exits with 1 on a wrong answer, a failure, a crash or a hang that is not "
                   "listed as known.",
    .flags = {{"cases", "GLOBS", "Only these cases, such as 'tflite/conv/*,*/int8'"},
              {"known", "FILE", "The known faults, in place of the list that Deputy ships"},
              JSON_FLAG,
              {.name = "run_timeout_ms"},
              {.name = "compile_timeout_ms"}},
    .examples = {"openvino", "qnn:SM8650 --cases 'onnx/resize/*'",
                 "delegate:/usr/lib/libvx_delegate.so --known vx-faults.json --json"},
    .takes_options = true,
    .run = conform,
};
