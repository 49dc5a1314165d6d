/* The calls that are under way in the whole process, so that the tuner can tell which of its
 * timings one of them overlapped. */
#ifndef DEPUTY_SESSION_ACTIVITY_H
#define DEPUTY_SESSION_ACTIVITY_H

#include <stdatomic.h>

void activity_call_begins(void);
void activity_call_ends(void);
/* For the `activity` of a tuning_request. */
const atomic_uint *activity_counter(void);

#endif
