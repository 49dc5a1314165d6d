/* Finds the plan for one region and one set of input shapes: stored, or else measured. */
#ifndef DEPUTY_TUNE_TUNER_H
#define DEPUTY_TUNE_TUNER_H

#include "plan/summary.h"
#include "run/compare.h"
#include "run/plan.h"
#include "run/sample.h"

/* What the session has learnt about a backend while serving. Zeroed, it changes nothing. */
typedef struct restraint {
    bool dropped;
    double slowdown; /* How many times slower it is than was measured, or 0. */
    double relief;   /* The share of the region's work that the governor keeps off it. */
} restraint;

typedef struct steering {
    policy policy;
    restraint backends[MAX_BACKENDS];
    /* For each group, a bit for each backend that a slice of it kept failing on. Or NULL. */
    uint8_t *avoided;
} steering;

/* What an earlier tuning of the same region and shapes left, as the cache would hold it. */
typedef struct memo {
    struct remembered {
        hash key;
        char *text;
    } entries[ENTRY_FINDINGS + 1];
} memo;

void memo_clear(memo *r);

typedef enum tune_mode {
    FIND_PLAN,
    PLAN_AGAIN, /* The stored plan is in doubt: race and judge again, with the latest samples. */
    INSPECT,    /* Only ask for support. */
} tune_mode;

/* A call adds the first to a request's `activity`, and later takes the second away. */
#define CALL_BEGINS 0x10001U
#define CALL_ENDS 1U

typedef struct tuning_request {
    tune_mode mode;
    graph *region;
    sample_set *samples;     /* At least one. More may arrive meanwhile. */
    bool takes_model_inputs; /* So the `samples` folder applies to it. */
    bool passes_over_bundle; /* Its plan, which was not made for what is now asked. */
    double share;            /* Of the session's work, and so of its limits. */
    double memory_share;
    backend_set *backends;
    steering steering;
    memo *memo;
    const atomic_uint *activity;
    void (*progress)(void *user, const char *text);
    void *user;
} tuning_request;

typedef struct tuned_plan {
    grouping *grouping; /* Of the region for these shapes. */
    target_table table;
    plan *plan;
    budget *budgets; /* For each of the region's outputs. */
    double standby_ns;
    uint32_t real_samples; /* That it has been right on. */
    bool provisional;      /* Every timing overlapped a call. */
    bool marginal;         /* A target was narrowly passed over, on too few real inputs. */
    bool steered;          /* It answers to passing conditions, and is not stored. */
    bool unfinished;       /* Time ran out, and it is not stored either. */
    bool surveyed;         /* Its description has every layer's error. */
    bool is_fresh;         /* This process made it. */
    uint32_t to_retry;     /* A bit for each backend that failed, and may not next time. */
    uint32_t cures;        /* How often this tuning moved a group off a target. */
    const char *origin;    /* "tuned", "cache" or "bundle" */
    hash region_key, findings_key, plan_key;
    plan_summary *summary;
    char *description; /* JSON text: see describe.c. */
    json_t *notices;   /* Warnings that hold for as long as the plan does. */
    bundle *blobs;     /* Its slices, as the tuner compiled them. Or NULL. */
} tuned_plan;

/* DEPUTY_NOT_FOUND if `planning` is off and nothing is stored. It calls no engine in this process
 * unless `isolation` is none. */
MUST_CHECK deputy_status tuner_run(const environment *env, const tuning_request *request,
                                   tuned_plan **out);
void tuned_plan_destroy(tuned_plan *tuned); /* NULL is allowed. */

/* Into the cache and the memo, unless it is steered. */
void tuned_plan_store(const environment *env, const tuned_plan *tuned, memo *r);
MUST_CHECK deputy_status tuned_plan_bundle(const tuned_plan *tuned, const char *model, bundle *b);

/* Records its notices as events. Fails, for `strict`, with the first of them. */
deputy_status tuned_plan_announce(const tuned_plan *tuned, journal *j);

/* A backend that has faulted at three starts in a row is left out, until its version changes. */
void tuned_plan_note_fault(const environment *env, const tuned_plan *tuned, int b);
void tuned_plan_forget_faults(const environment *env, const tuned_plan *tuned, int b);

#endif
