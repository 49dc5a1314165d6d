/* What is known about each group on each target. It does not depend on the policy or the pins. */
#ifndef DEPUTY_TUNE_FINDINGS_H
#define DEPUTY_TUNE_FINDINGS_H

#include "plan/summary.h"
#include "run/plan.h"

typedef enum obstacle {
    NO_OBSTACLE,
    HARDWARE,
    UNSUPPORTED,
    PARTLY_SUPPORTED,
    COMPILE_FAILED,
    RUN_FAILED,
    INACCURATE,
    OBSTACLE_COUNT
} obstacle;

const char *obstacle_code(obstacle o);
const char *obstacle_filter(obstacle o); /* NULL for none. */

typedef struct cell {
    obstacle obstacle;
    const char *text;
    bool marginal; /* Narrowly inaccurate, on too few real inputs. */
    figures figures;
    double utilization;
    layer_error own, inherited;
    double cycles; /* By a vendor's compiler, or NaN. */
} cell;

typedef struct column {
    bool asked, priced, surveyed, power_is_measured;
    node_times node_times;
    double launch_ns, transfer_ns_per_byte;
    double power_mw;
    double memory_bytes; /* Paid once if the target is used. */
} column;

typedef struct findings {
    uint32_t group_count, target_count;
    cell *cells;
    column columns[MAX_TARGETS];
    double standby_ns;                         /* As really measured. */
    double compile_timeout_ms, run_timeout_ms; /* The options that failures were found under. */
    pool pool;
} findings;

MUST_CHECK deputy_status findings_init(findings *f, uint32_t group_count, uint32_t target_count);
void findings_destroy(findings *f);

static inline cell *cell_at(const findings *f, uint32_t g, int t)
{
    return &f->cells[(size_t)g * f->target_count + (size_t)t];
}

void findings_forbid(findings *f, uint32_t g, int t, obstacle o, const char *text);
void findings_reopen(cell *c);

/* JSON text that the caller frees, or NULL when out of memory. */
char *findings_write(const findings *f);
/* Leaves `f` as it was if the text does not fit it. */
bool findings_read(findings *f, const char *text, size_t bytes);

/* A JSON number, with NaN for anything else. "inf" stands for infinity. */
double number_of(const json_t *value);

#endif
