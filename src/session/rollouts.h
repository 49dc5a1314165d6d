/* Judges a rollout's candidate, and has the cache remember one that was withdrawn. Both functions
 * touch the cache, so only the tuner's and the watcher's threads call them. */
#ifndef DEPUTY_SESSION_ROLLOUTS_H
#define DEPUTY_SESSION_ROLLOUTS_H

#include "base/hash.h"
#include "session/parts.h"

/* Withdraws the candidate if an earlier start did. `*asked` is the last one that the caller has
 * asked the cache about. */
void rollouts_recall(const session_parts *s, hash *asked);
/* Judges the candidate if that is due. `shadow` is the session that it runs in, or NULL. */
void rollouts_review(const session_parts *s, const session_parts *shadow);

#endif
