/* deputy report and deputy diff, which work on reports in files. */
#include "arguments.h"
#include "terminal.h"

#include "base/words.h"
#include "os/file.h"

#include <stdlib.h>
#include <string.h>

#define MAX_REPORT_BYTES (256 << 20)

/* Renders it too, so that a fault is reported with the name of its file. */
static deputy_status read_report(const char *path, deputy_form form, char **out_json,
                                 char **out_text)
{
    if (file_read_text(path, MAX_REPORT_BYTES, out_json) != DEPUTY_OK)
        return DEPUTY_INVALID;
    return status_context(library_call(deputy_report_render(*out_json, form, out_text)), "%s",
                          path);
}

static deputy_status report(command_line *call)
{
    const char *path = flag_text(call, "output"), *suffix = path ? strrchr(path, '.') : NULL;
    if (path && !(suffix && (words_equal(suffix, ".html") || words_equal(suffix, ".txt"))))
        return fail(DEPUTY_INVALID, "--output: \"%s\" must end in .html or .txt", path);
    TRY(terminal_check_writable(path));
    bool html = flag_text(call, "html") || (suffix && words_equal(suffix, ".html"));
    char *json = NULL, *text = NULL;
    deputy_status status =
        read_report(call->operands[0], html ? DEPUTY_AS_HTML : DEPUTY_AS_TEXT, &json, &text);
    free(json);
    TRY(status);
    if (!path) {
        terminal_print_text(text);
        return DEPUTY_OK;
    }
    status = file_replace(path, text, strlen(text), 0666);
    deputy_free(text);
    return status;
}

static deputy_status diff(command_line *call)
{
    double threshold = 0.1;
    TRY(flag_number(call, "threshold", 0, 1000, &threshold));
    char *json[2] = {0}, *text = NULL;
    deputy_status status = DEPUTY_OK;
    for (int i = 0; i < 2 && status == DEPUTY_OK; i++) {
        status = read_report(call->operands[i], DEPUTY_AS_TEXT, &json[i], &text);
        deputy_free(text);
        text = NULL;
    }
    bool regressed = false;
    if (status == DEPUTY_OK)
        status =
            library_call(deputy_report_compare(json[0], json[1], threshold, &text, &regressed));
    free(json[0]);
    free(json[1]);
    TRY(status);
    terminal_print_text(text);
    if (regressed)
        return fail(DEPUTY_LIMIT_MISSED, "%s is a regression, at a threshold of %g%%",
                    call->operands[1], 100 * threshold);
    return DEPUTY_OK;
}

const command report_command = {
    .name = "report",
    .operands = {"FILE.json"},
    .summary = "Render a stored report as text or HTML",
    .description = "Renders a report that the report option wrote: as a table for the terminal, or "
                   "as one HTML page that works offline.",
    .flags = {{"output", "FILE", "Write to this .html or .txt file"}, {"html", NULL, "Print HTML"}},
    .examples = {"plan.json", "plan.json --output plan.html"},
    .run = report,
};

const command diff_command = {
    .name = "diff",
    .operands = {"OLD.json", "NEW.json"},
    .summary = "Compare two reports: what moved, slowed or drifted",
    .description = "Compares two reports, and exits with 1 if the new one is worse by more than "
                   "the threshold. Run it in CI to catch a model or a driver that has regressed.",
    .flags = {{"threshold", "SHARE", "How much worse a figure may get (default: 0.1, a tenth)"}},
    .examples = {"released.json candidate.json --threshold 0.05"},
    .run = diff,
};
