/* A worker runs in its scratch folder, so that no vendor's files land in the application's. These
 * make the user's relative paths absolute beforehand, from the current folder. Their results lie in
 * `p`, or are what they were given. */
#ifndef DEPUTY_OS_ANCHOR_H
#define DEPUTY_OS_ANCHOR_H

#include "base/pool.h"

/* The value of a backend's option, or with "" for the key, its argument. It may be NULL. */
const char *anchor_option(pool *p, const char *key, const char *value);
/* A list like `environ`. NULL if it is NULL, or there is no memory. */
char **anchor_environment(pool *p, char *const *variables);

#endif
