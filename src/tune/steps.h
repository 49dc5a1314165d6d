/* The order of a tuning's steps, whatever its trials run on. */
#ifndef DEPUTY_TUNE_STEPS_H
#define DEPUTY_TUNE_STEPS_H

#include "tune/plan_cache.h"
#include "tune/trials.h"

typedef enum tune_mode {
    FIND_PLAN,
    PLAN_AGAIN, /* The stored plan is in doubt: race and judge again, with the latest samples. */
    INSPECT,    /* Only ask for support. */
} tune_mode;

typedef struct tuning_request {
    tune_mode mode;
    graph *region;
    const bool *seen_varying; /* As in varying_evidence. */
    /* NULL for one set of shapes. Unless it `has_marks`, the tuning adds to those that it has. */
    shape_range *range;
    bool has_marks;
    sample *const *probes; /* Calls that show what varies in the range. */
    uint32_t probe_count;
    sample_set *samples;     /* It holds at least one, and more may arrive meanwhile. */
    bool takes_model_inputs; /* Whether the `samples` folder applies to this region. */
    bool gives_answers;      /* Its outputs are simply the model's. */
    bool passes_over_bundle; /* The bundle's plan was made for other aims than the present ones. */
    double share;            /* This region's part of the session's work, and so of its time. */
    double memory_share;     /* Its part of the session's memory; 0 stands for `share`. */
    size_t serving_bytes;    /* What the session's loaded plans hold. */
    /* The share of the model's call that this region takes, together with the other regions that
     * may yet gain from a plan. 0 stands for 1. */
    double gain_share;
    double staying_ns;      /* The region's part of what stepping aside would save in each call. */
    double error_share;     /* Its part of the accuracy budget; 0 stands for all of it. */
    uint64_t state_outputs; /* Calls have shown these to come back as inputs. */
    backend_set *backends;
    steering steering;
    memo *memo;
    const atomic_uint *activity; /* The application's calls, counted as CALL_BEGINS says. */
    void (*progress)(void *user, const char *text);
    void (*show_life)(void *user); /* Unless NULL, it is called after each trial. */
    /* Unless NULL, it is called when no stored plan will do, and may wait or change `backends`. */
    deputy_status (*before_measuring)(void *user);
    void *user;
} tuning_request;

/* Fills in `result`, whose grouping and table are those of the trials' problem. `start` is when the
 * tuning began, by the trials' clock. */
MUST_CHECK deputy_status steps_find_plan(const environment *env, const tuning_request *request,
                                         trials *t, int64_t start, tuned_plan *result);

#endif
