/* A plan as an entry of the cache or of a bundle. It names nodes by their position in the region,
 * and never groups, so it outlasts changes to the grouping. See docs/formats.md. */
#ifndef DEPUTY_STORE_PLAN_ENTRY_H
#define DEPUTY_STORE_PLAN_ENTRY_H

#include "base/hash.h"
#include "base/status.h"
#include "plan/figures.h"
#include "plan/summary.h"

typedef struct stored_slice {
    const char *target, *device, *driver;
    hash identity; /* Of the target's backend. */
    uint32_t *nodes;
    uint32_t nodes_count;
    figures figures;
    double wall_ns;
    bool starts_slowly;
} stored_slice;

/* For one of the region's outputs. The fields are those of a `budget`. */
typedef struct stored_budget {
    bool discrete;
    double pooled, single, least_norm, rounding;
} stored_budget;

typedef struct stored_plan {
    stored_slice *slices;
    stored_budget *budgets;
    /* What identifies each node and each output wherever regions are cut. Only a bundle has them.
     */
    hash *node_keys, *output_keys;
    uint32_t slices_count, budgets_count, node_keys_count, output_keys_count;
    figures figures;
    double standby_ns;
    uint32_t real_samples;
    bool provisional, marginal, hurried, surveyed;
    const plan_summary *summary;
} stored_plan;

/* Text that the caller frees, or NULL when out of memory. */
char *plan_entry_write(const stored_plan *p);
/* Reads any released version. All that `out` points to, its summary too, is in `memory`. */
MUST_CHECK deputy_status plan_entry_read(const char *text, size_t bytes, pool *memory,
                                         stored_plan *out);

#endif
