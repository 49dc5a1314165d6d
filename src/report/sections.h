/* The parts that the renderings for people share. */
#ifndef DEPUTY_REPORT_SECTIONS_H
#define DEPUTY_REPORT_SECTIONS_H

#include "report/tally.h"

typedef struct totals {
    double latency_ms; /* The summary's, or else `slices_ms`. */
    double slices_ms;  /* NaN unless every slice has a time. */
    double cpu_latency_ms, power_mw, memory_mb;
    source source, cpu_source, power_source;
} totals;

totals report_totals(const json_t *report);

/* Whether the node is on neither cpu nor the host. */
bool report_is_offloaded(const json_t *node);
/* Whether the node is where it is because another target cannot take it or failed on it. */
bool report_was_rejected(const json_t *node);
/* The gist of a reason code, for several nodes at once. */
words spell_reason(const char *code);

/* One line: the model, and the settings that it was planned under. */
void write_heading(writer *w, const json_t *report);
/* One or two sentences, with no newline. */
void write_verdict(writer *w, const json_t *report);
/* The table of slices, or its gist if there are many. */
void write_slices(writer *w, const json_t *report);
/* The nodes left to the host, the backends that cannot be used, and what each target refused. */
void write_rejections(writer *w, const json_t *report, size_t max_rows);

#endif
