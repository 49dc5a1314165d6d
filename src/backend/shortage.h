/* Tells the machine's shortages from a backend's own failures, in the process that runs the
 * backend.
 *
 * A vendor's library reports a full disk or a failed thread in its own words, and often as a model
 * that it cannot read. So the words are ignored. A call into a backend has met a shortage if the
 * system refused it something, as errno shows, or if the scratch folder has no room. */
#ifndef DEPUTY_BACKEND_SHORTAGE_H
#define DEPUTY_BACKEND_SHORTAGE_H

#include "base/status.h"

/* Starts to watch one call on this thread. */
void shortage_watch(void);
/* For a failure that is on its way up through the call. Gives the status to go on with, which is a
 * shortage's from the first one that the call has met. */
deputy_status shortage_classify(deputy_status status);
/* Whether the call has met one, even if the backend carried on. */
bool shortage_was_met(void);

/* Whether a shortage explains the signal that this thread is dying of. Safe in a signal handler. */
bool shortage_explains_signal(int number);

#endif
