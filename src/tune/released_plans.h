/* Finds the plans that release 0.1 made for regions which have since been joined. Such a plan is
 * keyed by the hash of its shaped region alone, so that region is cut out and shaped once more. */
#ifndef DEPUTY_TUNE_RELEASED_PLANS_H
#define DEPUTY_TUNE_RELEASED_PLANS_H

#include "run/environment.h"
#include "store/plan_entry.h"

#define NOT_IN_REGION UINT32_MAX

typedef struct released_plan {
    const void *text; /* The bundle's entry. */
    size_t bytes;
    const uint32_t *positions; /* In today's region, or NOT_IN_REGION, for each of its nodes. */
    uint32_t node_count;
    struct released_plan *next; /* That of a region which ran later. */
} released_plan;

/* Whether the bundle is one of release 0.1, which cut this region's model differently. */
bool released_plans_may_apply(const bundle *b, const graph *region);
/* Those that fit the shaped region's shapes, from the pool. There may be none. */
MUST_CHECK deputy_status released_plans_find(const environment *env, backend *cpu,
                                             const graph *shaped, pool *memory,
                                             released_plan **out);

#endif
