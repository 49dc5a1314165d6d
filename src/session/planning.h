/* What a job does: it finds a slot's plan, loads it, and swaps it in between calls. The caller
 * keeps jobs from overlapping, and does not hold the table's lock. */
#ifndef DEPUTY_SESSION_PLANNING_H
#define DEPUTY_SESSION_PLANNING_H

#include "session/parts.h"
#include "session/records.h"

/* Gives the slot the job's result. */
void planning_do_job(const session_parts *s, slot_record *record, job_kind kind);
/* Fails the job that has begun, with the thread's message. */
void planning_fail_job(const session_parts *s, slot_record *record, deputy_status status);

/* Asks the backends which of each region's nodes they accept, and tunes nothing. */
MUST_CHECK deputy_status planning_inspect(const session_parts *s);

#endif
