/* What is known about each group on each target. It does not depend on the policy or the pins. */
#ifndef DEPUTY_PLAN_FINDINGS_H
#define DEPUTY_PLAN_FINDINGS_H

#include "base/clock.h"
#include "plan/figures.h"
#include "plan/planner.h"
#include "plan/summary.h"

#define SLOW_NS (30 * MILLISECOND) /* Runs that take longer are too dear to repeat often. */

/* Why a target may not have a group. A later one is more worth telling. */
typedef enum rejection {
    NOT_REJECTED,
    REJECTED_HARDWARE,
    REJECTED_UNSUPPORTED,
    REJECTED_PARTLY,
    REJECTED_COMPILE,
    REJECTED_RUN,
    REJECTED_INACCURATE,
} rejection;

/* The report's reason code for each, and its filter, which is NULL for NOT_REJECTED. */
extern const char *const rejection_codes[REJECTED_INACCURATE + 1];
extern const char *const rejection_filters[REJECTED_INACCURATE + 1];

/* How firmly a rejection stands. */
typedef enum evidence {
    EVIDENCE_FIRM,
    EVIDENCE_MARGINAL, /* The outputs were over budget, but on too few real inputs. */
    EVIDENCE_NONE,     /* There was no time to try the group, so the rejection is never stored. */
} evidence;

/* One group on one target. */
typedef struct cell {
    rejection rejection;
    const char *text;
    evidence evidence;
    figures figures;
    double utilization;
    layer_error own, inherited; /* NaN until they are measured. */
    /* Its own error as a multiple of what rounding explains, or NaN. Over 1 is a defect. */
    double excess;
    /* When it runs in one slice with its producers: that multiple, and the relative error beyond
     * what they all have when they run apart. */
    double fused_excess, fused_error;
    double cycles;        /* By a vendor's compiler, or NaN. */
    uint32_t equivalents; /* The equivalent_set that the target takes in place of the group. */
} cell;

/* One target. */
typedef struct column {
    bool asked, priced, surveyed, power_is_measured;
    bool price_is_rough; /* No run of its pricing had the machine to itself. */
    bool lost_at_once;   /* It is a long shot (tune/choices.h), and was no faster than cpu. */
    node_times node_times;
    double launch_ns, transfer_ns_per_byte;
    double power_mw;
    double memory_bytes; /* Paid once if the target is used. */
} column;

typedef struct findings {
    uint32_t group_count, target_count;
    cell *cells;
    column columns[MAX_TARGETS];
    double standby_ns; /* As really measured. */
    double timed_size; /* The bytes of the inputs that all times were taken with. */
    double compile_timeout_ms, run_timeout_ms; /* The options that faults were found under. */
    const char *calibration; /* As text, for the cache. NULL or "" if there is none. */
    uint32_t cures;          /* How many groups this tuning has moved off a target for a fault. */
    bool is_tainted; /* They were made while a device was out of order, and must not be stored. */
    pool pool;
} findings;

MUST_CHECK deputy_status findings_init(findings *f, uint32_t group_count, uint32_t target_count);
void findings_destroy(findings *f);
void findings_forget_target(findings *f, int t);

static inline cell *findings_cell(const findings *f, uint32_t g, int t)
{
    return &f->cells[(size_t)g * f->target_count + (size_t)t];
}

static inline bool findings_allow(const findings *f, uint32_t g, int t)
{
    return findings_cell(f, g, t)->rejection == NOT_REJECTED;
}

/* Copies the text. */
void findings_reject(findings *f, uint32_t g, int t, rejection why, const char *text);
/* Rejects a group that the target had accepted, for a fault, and counts a cure. */
void findings_blame(findings *f, uint32_t g, int t, rejection why, const char *text,
                    evidence how_firm);
void findings_reopen(cell *c);

bool findings_rest_on(const findings *f, evidence kind); /* Whether any rejection does. */
/* For a slow model every run counts, so the tuner makes do with fewer. */
bool findings_model_is_slow(const findings *f);

#endif
