/* The report's "events" and "counters". Each is a new reference, or NULL if out of memory. */
#ifndef DEPUTY_REPORT_JOURNAL_JSON_H
#define DEPUTY_REPORT_JOURNAL_JSON_H

#include "journal/journal.h"

#include <jansson.h>

json_t *journal_event_json(const kept_event *e);
json_t *journal_events_json(journal *j);
json_t *journal_counters_json(journal *j);

#endif
