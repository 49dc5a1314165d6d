/* Answers calls with a plan, and with the standby whenever the plan cannot be trusted to. */
#ifndef DEPUTY_RUN_EXECUTOR_H
#define DEPUTY_RUN_EXECUTOR_H

#include "check/criteria.h"
#include "run/fault.h"
#include "run/kv_call.h"
#include "run/runner.h"

typedef struct executor executor;

/* The grouping, the table and the criteria are borrowed for the executor's life, and the rest only
 * while it is created. */
typedef struct executor_request {
    runner_request runner; /* Its outputs are the region's. */
    const criteria *criteria;
    double standby_ns;
    double timed_size; /* As in plan_sizes. */
    bool is_accepted;  /* It has passed the acceptance test, and needs no probation. */
} executor_request;

/* What the session has to act on. The event has been recorded already. */
typedef struct outcome {
    fault_kind fault;
    int slice;            /* The one at fault, or NO_SLICE if that is not known. */
    deputy_status status; /* For FAULT_FAILED. */
    bool is_bystander;    /* It failed only because a tuning ended a worker that they share. */
    double slowdown;      /* For FAULT_SLOW. */
    bool compared;        /* The inputs were checked, and are worth keeping while on probation. */
    bool planned;         /* The plan's answer was given. */
    bool fell_back;
    /* What the standby alone would have taken. It is 0 if only that has run, and may be NaN. */
    double alone_ns;
    bool is_simulated;
    double simulator_ns; /* The time that simulators took beyond that of their devices. */
    double error;        /* If it was compared. */
    bool envelope_grew;  /* It passed, at levels that no checked call had reached. */
    bool doubts_floor;   /* If the envelope grew, the noise floor should be taken again. */
    bool is_often_over;  /* So many answers are over budget that the plan should be judged again. */
    bool probation_ended;
    bool has_no_bucket;  /* The standby answered, which is neither a fault nor a fallback. */
    bool needs_watching; /* executor_watch has something to do. */
    /* NULL, or for each tensor: its shape so often differs from the plan's that the region should
     * be planned without counting on it. It lasts as long as the executor. */
    const atomic_bool *varying;
} outcome;

/* Calls no engine in this process unless `isolation` is none. */
MUST_CHECK deputy_status executor_create(const environment *env, const executor_request *request,
                                         executor **out, fault *out_fault);
/* As runner_release_remote and runner_destroy. */
void executor_release_remote(executor *e);
void executor_destroy(executor *e);

/* From any number of threads. Fails only if the standby does. `kv` may be NULL. */
MUST_CHECK deputy_status executor_run(executor *e, compiled *standby, deputy_call *call,
                                      kv_call *kv, outcome *out);

/* The work that no call should wait for: a spot check, and a look at the workers' growth. From one
 * thread at a time. With FAULT_WRONG, `out_inputs` is what went wrong, until the next call. */
void executor_watch(executor *e, backend_set *for_spot_checks, outcome *out,
                    const deputy_buffer **out_inputs);

/* The output comes back as an input, so it gets the tightest budget from now on. */
void executor_mark_state(executor *e, uint32_t output);

bool executor_is_on_probation(executor *e);
int64_t executor_good_calls(const executor *e);
runner *executor_runner(executor *e);

typedef struct tensor_copy {
    const char *name, *reason;
    size_t bytes;
} tensor_copy;

/* What the latest planned call copied. It lasts as long as `p`, and is NULL when out of memory. */
tensor_copy *executor_copies(executor *e, pool *p, uint32_t *out_count);

#endif
