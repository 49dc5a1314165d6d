/* Makes the JSON report, which docs/report.md describes. */
#ifndef DEPUTY_REPORT_ASSEMBLE_H
#define DEPUTY_REPORT_ASSEMBLE_H

#include "report/snapshot.h"

#include <jansson.h>

/* `*out` is a new reference. */
MUST_CHECK deputy_status report_assemble(const session_snapshot *s, journal *j, json_t **out);

#endif
