/* Renderings of the JSON report (docs/report.md) and of the journal. The caller frees each text.
 * A report may come from a file, so no field is taken on trust: one that is missing or of the wrong
 * type counts as not known, and only a wrong `schema` is refused. */
#ifndef DEPUTY_REPORT_REPORT_H
#define DEPUTY_REPORT_REPORT_H

#include "journal/journal.h"

#include <jansson.h>

#define REPORT_SCHEMA 1

MUST_CHECK deputy_status report_json(const json_t *report, char **out);
/* The short table of slices and reasons, for a terminal. */
MUST_CHECK deputy_status report_text(const json_t *report, char **out);
/* What `deputy exec` needs for the model's line, as private/exec.h describes it. */
MUST_CHECK deputy_status report_exit_line(const json_t *report, char **out);
MUST_CHECK deputy_status report_html(const json_t *report, char **out);
/* The model's inputs, outputs, ops and each target's coverage, from a report with no plan. */
MUST_CHECK deputy_status report_inspection(const json_t *report, char **out);
/* What moved, slowed or drifted. `threshold` is the growth that makes a regression (0.1 is 10%);
 * docs/observing.md has the rules. */
MUST_CHECK deputy_status report_diff(const json_t *before, const json_t *after, double threshold,
                                     char **out, bool *out_regressed);

/* Chrome's trace event JSON, which Perfetto opens. */
MUST_CHECK deputy_status report_trace(journal *j, char **out);
/* Prometheus's text format. */
MUST_CHECK deputy_status report_metrics(journal *j, const char *model, int session_number,
                                        char **out);

/* Replaces the file at `path`, in which %p stands for the process id and %n for the session. */
MUST_CHECK deputy_status report_save(const char *path, int session_number, const char *text);

#endif
