/* Saves a session's plans, with their compiled slices, as a bundle. */
#ifndef DEPUTY_SESSION_BUNDLING_H
#define DEPUTY_SESSION_BUNDLING_H

#include "base/status.h"
#include "session/parts.h"

/* The caller keeps jobs from running meanwhile, so that the plans stay as they are. */
MUST_CHECK deputy_status bundling_save(const session_parts *s, const char *path);

#endif
