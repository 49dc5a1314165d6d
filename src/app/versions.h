/* The versions of one model: the one that serves, and the one before it while the newer is on
 * trial. Safe from any thread. */
#ifndef DEPUTY_APP_VERSIONS_H
#define DEPUTY_APP_VERSIONS_H

#include "app/version.h"

typedef struct versions versions;

MUST_CHECK deputy_status versions_open(const version_origin *origin, const deputy_options *given,
                                       versions **out);
void versions_close(versions *all); /* NULL is allowed. */

/* The caller gives the reference back with versions_release, which takes NULL too. */
version *versions_retain_serving(versions *all);
void versions_release(versions *all, version *v);
/* The serving version's number: 1 at first, and one more for each swap. */
int versions_number(versions *all);
/* When the latest call ended, or NEVER while one is under way. */
int64_t versions_idle_since(versions *all);

/* Answers a call, and closes the answer. A version on trial that fails where the one before it does
 * not is rolled back. `out_number` is that of the version which answered. */
MUST_CHECK deputy_status versions_run(versions *all, answer *a, int *out_number);

/* Makes `fresh` serve, on trial. It gets the reconfigurations that `old` has had since its options
 * were `before`. */
void versions_swap(versions *all, version *fresh, version *old, const deputy_options *before);

#endif
