/* Slices with their targets. A figure that is not known is NaN. */
#ifndef DEPUTY_RUN_PLAN_H
#define DEPUTY_RUN_PLAN_H

#include "graph/groups.h"
#include "plan/figures.h"
#include "run/targets.h"

typedef struct plan_slice {
    int target;
    uint32_t first, count; /* In the plan's order. */
    figures figures;
    int64_t wall_ns;    /* How long a run really took, even in a simulator; 0 if it has not run. */
    bool starts_slowly; /* Its first run takes far longer, so it is warmed up. */
    /* It runs at the same time as the slice before. A *stage* is a slice and those that join it. */
    bool joins_stage;
} plan_slice;

/* One block of memory: free() frees it. */
typedef struct plan {
    uint32_t group_count; /* So far. */
    uint32_t slice_count;
    figures figures;
    plan_slice *slices;
    int32_t *order;
    uint8_t *target; /* For each group, by its own number. */
} plan;

/* These give NULL when out of memory. */
plan *plan_create(uint32_t group_count);
plan *plan_copy(const plan *p);
/* The groups in their own order. Those in [first, end) are on target `t`, and the rest are on cpu.
 * A new slice starts at `end`. */
plan *plan_create_range(uint32_t group_count, uint32_t first, uint32_t end, int t);

/* Adds the next group. It starts a slice if the target changes, or if `cut`. */
void plan_append(plan *p, int32_t g, int t, bool cut);

/* The plan's time, from `ns`, which has one for each slice; or with NULL, from the slices' figures.
 * A stage takes as long as its slowest slice. */
double plan_time(const plan *p, const double *ns);

bool plan_has_stages(const plan *p); /* Whether any slices run at the same time. */
bool plan_equal(const plan *a, const plan *b);
bool plan_is_standby(const plan *p);
bool plan_uses_backend(const plan *p, const target_table *table, int b);
/* Whether every target in it can run here. */
bool plan_can_run(const plan *p, const target_table *table);

#endif
