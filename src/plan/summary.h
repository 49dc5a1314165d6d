/* What a report says about one region's plan, as typed figures. A summary is filled in once and
 * then only read, so any thread that holds a reference may use it.
 *
 * A figure that is not known is NaN. Nodes are numbered by their position in the region. The fields
 * have the names and the meanings that docs/report.md gives them. */
#ifndef DEPUTY_PLAN_SUMMARY_H
#define DEPUTY_PLAN_SUMMARY_H

#include "base/pool.h"

#include <stdatomic.h>

/* A later source is weaker evidence. */
typedef enum figure_source {
    SOURCE_NONE,
    SOURCE_MEASURED,
    SOURCE_ESTIMATED,
    SOURCE_SIMULATED,
} figure_source;

typedef enum tensor_role { ROLE_OUTPUT, ROLE_CHOICE, ROLE_FEED } tensor_role;

/* How a target's time was divided among the nodes. */
typedef enum node_times {
    UNPRICED,
    FROM_ENGINE,
    FROM_PIECES,
    SHARED_OUT,
    FROM_ESTIMATE
} node_times;

typedef enum notice_kind {
    NOTICE_ACCEPTS_NOTHING,
    NOTICE_PIN_REFUSED,
    NOTICE_DROPPED,
    NOTICE_NO_POWER,
    NOTICE_UNCALIBRATED,
} notice_kind;

/* The report's words for those enums' values, in their order. */
extern const char *const figure_source_names[SOURCE_SIMULATED + 1];
extern const char *const tensor_role_names[ROLE_FEED + 1];
extern const char *const node_times_names[FROM_ESTIMATE + 1];
extern const char *const notice_kind_names[NOTICE_UNCALIBRATED + 1];

typedef struct layer_error {
    double relative, cosine, max_abs;
} layer_error;

/* What is known of one node on one target. */
typedef struct option_summary {
    const char *target;
    const char *filter; /* NULL if the target may have the node. */
    const char *code, *text;
    double latency_ms, power_mw, utilization, cycles, memory_mb;
    const layer_error *own_error, *inherited_error; /* NULL unless measured. */
} option_summary;

typedef struct node_reason {
    const char *code, *text;
} node_reason;

/* A node that only goes wherever another does has no figures and no `targets`. */
typedef struct node_summary {
    const char *target;
    double latency_ms, power_mw, macs;
    node_reason reason;
    option_summary *targets;
    const char **rewrites;
    uint32_t targets_count, rewrites_count;
} node_summary;

typedef struct slice_summary {
    const char *target;
    uint32_t *nodes;
    uint32_t nodes_count;
    double latency_ms, power_mw, memory_mb;
    figure_source source;
    double input_bytes, output_bytes;
    bool with_previous;
} slice_summary;

typedef struct candidate_summary {
    const char *name;
    uint32_t slices;
    double latency_ms, power_mw;
    figure_source source;
    double error;
    bool chosen;
    const char *note; /* Or NULL. */
} candidate_summary;

typedef struct output_summary {
    tensor_role role;
    const char *name;
    double error, floor, budget, cosine, max_abs, top1_agreement;
} output_summary;

typedef struct accuracy_summary {
    uint32_t real_samples, synthetic_samples;
    output_summary *outputs;
    uint32_t outputs_count;
    const char *judged_on; /* What stood in for a device that is only estimated, or NULL. */
} accuracy_summary;

/* Top-1 accuracy or mIoU on the samples that have labels. */
typedef struct truth_summary {
    const char *problem; /* Why there are no figures, or NULL. */
    const char *measure, *output;
    uint32_t samples;
    double host, plan;
} truth_summary;

typedef struct pricing_summary {
    const char *target;
    node_times method;
} pricing_summary;

typedef struct region_summary {
    deputy_shape *shapes;
    uint32_t shapes_count;
    bool provisional;
    double latency_ms, cpu_latency_ms, power_mw, memory_mb;
    figure_source source, power_source;
    candidate_summary *candidates;
    uint32_t candidates_count;
    const accuracy_summary *accuracy; /* NULL if the plan needed no judging, or could have none. */
    const truth_summary *truth;       /* NULL unless `max_accuracy_drop` applies to the region. */
    pricing_summary *node_times;
    uint32_t node_times_count;
} region_summary;

typedef struct advice_summary {
    const char *target, *op;
    const char *rewrite; /* NULL unless the gain has been made, by the rewrites of these names. */
    uint32_t *nodes;
    uint32_t nodes_count;
    double gain_ms;
    const char *text;
} advice_summary;

/* A warning that holds for as long as the plan does. */
typedef struct plan_notice {
    notice_kind kind;
    const char *target, *text;
} plan_notice;

typedef struct plan_summary {
    region_summary region;
    slice_summary *slices;
    node_summary *nodes;
    advice_summary *advice;
    plan_notice *notices;
    uint32_t slices_count, nodes_count, advice_count, notices_count;
    pool pool; /* Holds all that the fields point to, apart from literals. */
    atomic_int references;
} plan_summary;

plan_summary *plan_summary_create(void); /* NULL when out of memory. */
plan_summary *plan_summary_retain(plan_summary *s);
void plan_summary_release(plan_summary *s); /* NULL is allowed. */

#endif
