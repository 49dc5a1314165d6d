/* The calls that are under way in the whole process, so that the tuner can tell which of its
 * timings one of them overlapped. */
#ifndef DEPUTY_SESSION_ACTIVITY_H
#define DEPUTY_SESSION_ACTIVITY_H

#include <stdatomic.h>
#include <stdbool.h>

void activity_call_begins(void);
void activity_call_ends(void);
/* Whether there has been any call since this last set `*seen`, which starts as 0. */
bool activity_has_moved(unsigned *seen);
/* For the `activity` of a tuning_request. */
const atomic_uint *activity_counter(void);

#endif
