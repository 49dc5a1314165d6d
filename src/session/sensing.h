/* Reads the temperatures and the battery, and carries out what the governor decides. Only the
 * watcher's thread uses it. */
#ifndef DEPUTY_SESSION_SENSING_H
#define DEPUTY_SESSION_SENSING_H

#include "options/options.h"
#include "session/parts.h"

typedef struct sensing sensing;

/* The session's resources must be open. It gives NULL when out of memory. */
sensing *sensing_create(const session_parts *s);
void sensing_destroy(sensing *s); /* NULL is allowed. */

/* Gives the time of its next turn. */
int64_t sensing_take_turn(sensing *s, const options *o);

#endif
