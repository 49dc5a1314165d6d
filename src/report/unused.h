/* Why a backend that the user named has ended up with no node, and what to try. */
#ifndef DEPUTY_REPORT_UNUSED_H
#define DEPUTY_REPORT_UNUSED_H

#include "report/snapshot.h"

/* Its texts last as long as the snapshot. */
typedef struct unused_backend {
    const char *code; /* One of the nodes' reason codes, or "unusable". */
    const char *text, *remedy;
} unused_backend;

/* False if the backend has a node, or was not named, or if there is no plan to go by yet. */
bool unused_explain(const session_snapshot *s, int backend_number, unused_backend *out);

/* Whether the plan's figures are those of the CPU alone, and so say nothing of what the user asked
 * about. A real device that was raced and lost leaves the right plan for this machine. */
bool unused_voids_limits(const session_snapshot *s);

#endif
