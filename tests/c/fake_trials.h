/* A made-up machine for the tuner: a chain of nodes, cpu, and one device named "npu". Nothing runs
 * and nothing sleeps. Each trial only moves the fake's clock on, and answers as the fields below
 * say. */
#ifndef DEPUTY_TESTS_FAKE_TRIALS_H
#define DEPUTY_TESTS_FAKE_TRIALS_H

#include "testing.h"

#include "tune/steps.h"

#define FAKE_NODES 32
#define NPU 1
#define NODE(n) (UINT32_C(1) << (n))
#define NODES(first, end) ((uint32_t)((UINT64_C(1) << (end)) - (UINT64_C(1) << (first))))

typedef struct fake {
    trials base;

    /* The device. Each mask has a bit for each node. */
    int64_t cpu_ns[FAKE_NODES], npu_ns[FAKE_NODES];
    int64_t launch_ns, compile_ns;
    uint32_t unsupported, breaks_query, breaks_compile, breaks_run;
    uint32_t most_nodes;             /* A longer slice does not compile, unless this is 0. */
    double error[FAKE_NODES];        /* The node's own relative error. */
    double fusion_error[FAKE_NODES]; /* Its error when it ends a fusion within its slice. */
    int fusion_length;               /* In nodes. It starts as 2. */
    double cut_error[FAKE_NODES];    /* Its error when the node before it is in another slice. */
    double hard_input_extra;         /* On one real sample, errors are larger by this share. */
    bool is_float16;
    uint32_t flaky_every; /* One run in so many fails, unless this is 0. */

    /* Unless it is NULL, the region is a range with this call at its long end. */
    sample *long_call;
    double long_npu_factor; /* The device takes so many times as long on it, and cpu no longer. */
    bool breaks_on_long_call, is_on_long_call;

    /* The machine. The device's calls are counted from 1, and these meet `shortage`. */
    uint32_t short_from, short_to;
    deputy_status shortage;
    bool application_is_busy;
    bool application_has_lulls; /* One run fits into each, if the tuner waits for it. */
    double npu_delay_by_calls;  /* The share by which a run that meets a call is slower. */
    bool is_in_lull, meets_call;
    int lull_waits;
    double drift; /* Each run makes the machine slower by this share. */

    /* What has happened since the fake was made. */
    int64_t now;
    uint32_t calls, runs, queries, lone_slices;
    double slowness;

    tuning_request request; /* A test may change its mode and its steering. */
    tuned_plan *tuned;      /* The latest result. */
    environment env;
    tuning_problem problem;
    deputy_options *given;
    graph *region;
    sample_set samples;
    memo memo;
    atomic_uint activity;
    int loaded_count;
    char folder[64];
} fake;

/* cmocka's set-up and tear-down. Even nodes are Relu and odd ones Tanh. Each takes 100 microseconds
 * on cpu and 10 on the device, whose launch takes 20. Planning waits, and the cache starts empty.
 */
int fake_set_up(void **state);
int fake_tear_down(void **state);

void fake_set_option(fake *f, const char *key, const char *value);
void fake_offer_real_samples(fake *f);
/* Forgets all that a process would, and keeps the cache. */
void fake_restart(fake *f);
void fake_clear_cache(fake *f);

/* Tunes, and gives the nodes that are left on cpu. */
uint32_t fake_tune(fake *f);
const char *fake_reason(const fake *f, uint32_t node); /* Its code in the summary. */

#endif
