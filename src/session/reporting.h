/* What a session says of itself: its report, its limits, its memory, and the files that it keeps up
 * to date. Each takes a snapshot under the table's lock, and does its work outside it. */
#ifndef DEPUTY_SESSION_REPORTING_H
#define DEPUTY_SESSION_REPORTING_H

#include "session/memory_tally.h"
#include "session/parts.h"
#include "session/slot_table.h"

#include <jansson.h>

/* These are the functions of session.h with the same endings. */
MUST_CHECK deputy_status reporting_report(const session_parts *s, json_t **out);
MUST_CHECK deputy_status reporting_check_limits(const session_parts *s);
void reporting_tally_memory(slot_table *t, memory_tally *tally);
void reporting_write_files(const session_parts *s);
void reporting_write_exit_line(const session_parts *s);

void reporting_write_metrics(const session_parts *s);

#endif
