/* The verdict that cpu wins for a model, or for a whole machine, as an entry. See docs/formats.md.
 */
#ifndef DEPUTY_STORE_VERDICT_ENTRY_H
#define DEPUTY_STORE_VERDICT_ENTRY_H

#include "base/pool.h"
#include "store/store.h"

typedef struct cpu_verdict {
    double made;        /* In seconds since 1970. */
    const char **files; /* The libraries that the backends had loaded. */
    uint32_t files_count;
    hash stamp; /* It covers the size and the time of each of those files. */
} cpu_verdict;

void verdict_entry_put(store *s, hash key, const char *label, const cpu_verdict *verdict);
/* What the verdict points to lasts as long as `p`. */
bool verdict_entry_get(store *s, hash key, pool *p, cpu_verdict *out);

#endif
