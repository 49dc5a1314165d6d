/* Costs and limits in, placement out. Pure: no I/O, no clock, no backend, and no state.
 *
 * Slices run one after another. Each costs its target's launch, its groups' own costs, and a
 * transfer for each tensor that it reads from outside or that is needed outside it. */
#ifndef DEPUTY_PLAN_PLANNER_H
#define DEPUTY_PLAN_PLANNER_H

#include "base/status.h"

#define MAX_TARGETS 24
#define FORBIDDEN (-1)

typedef struct planner_group {
    const int32_t *inputs; /* Tensors, without constants or repeats. */
    const int32_t *outputs;
    uint32_t input_count, output_count;
} planner_group;

typedef struct planner_tensor {
    size_t bytes;
    bool is_output; /* Of the region. One that no group produces is an input of the region. */
} planner_tensor;

typedef struct planner_target {
    int64_t launch_ns;
    double transfer_ns_per_byte;
    double power_mw;      /* During launches and transfers. */
    int64_t memory_bytes; /* Paid once if the target is used at all. */
} planner_target;

typedef struct planner_cost {
    int64_t ns; /* Or FORBIDDEN. */
    double power_mw;
    int64_t memory_bytes; /* Summed over the plan. */
    double loss;          /* What its rounding takes of the accuracy. Summed likewise. */
} planner_cost;

typedef enum objective { LEAST_TIME, LEAST_ENERGY } objective;

typedef struct planner_problem {
    const planner_group *groups; /* In dependency order. */
    const planner_tensor *tensors;
    const planner_target *targets;
    const planner_cost *costs; /* [group * target_count + target] */
    uint32_t group_count, tensor_count, target_count;
    objective objective;
    /* 0 for no limit. Power is the plan's energy over its time. */
    int64_t max_ns;
    double max_power_mw;
    int64_t max_memory_bytes;
    double max_loss;
} planner_problem;

typedef struct planner_totals {
    int64_t ns;
    double power_mw;
    int64_t memory_bytes;
    double loss;
    uint32_t slice_count;
} planner_totals;

/* A slice is a longest run of `order` with one target. The caller provides both arrays. */
typedef struct placement {
    int32_t *order;  /* The groups, in a dependency order. */
    uint8_t *target; /* For each group, by its own number. */
    planner_totals totals;
} placement;

/* The best placement found within the limits, or else the one that misses them by the least.
 * DEPUTY_INVALID if a group is forbidden everywhere. Ties go to the lower target. */
MUST_CHECK deputy_status planner_solve(const planner_problem *problem, placement *out);

/* For targets that are already chosen: an order with few slices, and the totals. */
MUST_CHECK deputy_status planner_arrange(const planner_problem *problem, placement *in_out);

#endif
