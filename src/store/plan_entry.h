/* A plan as an entry of the cache or of a bundle. It names nodes by their position in the region,
 * and never groups, so it outlasts changes to the grouping. See docs/formats.md. */
#ifndef DEPUTY_STORE_PLAN_ENTRY_H
#define DEPUTY_STORE_PLAN_ENTRY_H

#include "base/hash.h"
#include "base/status.h"
#include "plan/figures.h"
#include "plan/shape_range.h"
#include "plan/summary.h"

/* A node that its slice's target gets in another form. */
typedef struct stored_equivalent {
    uint32_t node;
    const char *names;
} stored_equivalent;

typedef struct stored_slice {
    const char *target, *device, *driver;
    hash identity; /* Of the target's backend. */
    uint32_t *nodes;
    stored_equivalent *equivalents;
    uint32_t nodes_count, equivalents_count;
    figures figures;
    double wall_ns;
    bool starts_slowly, joins_stage;
} stored_slice;

/* What the samples showed about one part of an output. Budgets are worked out from it anew. */
typedef struct stored_evidence {
    uint32_t output;
    double floor, upper_floor, worst_floor, usual_norm;
} stored_evidence;

typedef struct stored_plan {
    stored_slice *slices;
    stored_evidence *evidence; /* Release 0.1.0 has none. */
    /* What identifies each node and each output wherever regions are cut. Only a bundle has them.
     */
    hash *node_keys, *output_keys;
    uint32_t slices_count, evidence_count, node_keys_count, output_keys_count;
    figures figures;
    double standby_ns;
    plan_sizes sizes;
    uint32_t real_samples;
    bool provisional, marginal, hurried, surveyed, wants_fixed_shapes;
    const plan_summary *summary;
    const char *calibration; /* NULL unless `quantize` has made one. */
} stored_plan;

/* Text that the caller frees, or NULL when out of memory. */
char *plan_entry_write(const stored_plan *p);
/* Reads any released version. All that `out` points to, its summary too, is in `memory`. */
MUST_CHECK deputy_status plan_entry_read(const char *text, size_t bytes, pool *memory,
                                         stored_plan *out);

#endif
