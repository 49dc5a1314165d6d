/* The tuner's one way to run anything, and to tell the time. real_trials.c drives the backends, and
 * the tests have a fake. One thread at a time.
 *
 * What a backend does wrong is a result, given as a `trial_fault`. A function here fails only when
 * the work in hand must stop: it is cancelled, it is out of time, or it has met a shortage. So a
 * caller can never mistake a shortage for a fault, and store it. */
#ifndef DEPUTY_TUNE_TRIALS_H
#define DEPUTY_TUNE_TRIALS_H

#include "check/level.h"
#include "tune/problem.h"

#define KEPT_TRIALS 8
#define ESTIMATE_BUCKETS 1024

/* A call adds the first to `activity`, and later takes the second away. */
#define CALL_BEGINS 0x10001U
#define CALL_ENDS 1U

static inline bool calls_came_between(unsigned activity, unsigned later)
{
    return activity % (CALL_BEGINS - CALL_ENDS) != 0 || activity != later;
}

typedef struct trial_fault {
    rejection rejection; /* NOT_REJECTED if nothing was wrong. */
    int target;          /* The one that failed; NO_TARGET for cpu, and for wrong answers. */
    const char *kind;    /* For an event. */
    char text[400];
} trial_fault;

#define NO_TRIAL_FAULT ((trial_fault){.target = NO_TARGET})

typedef struct trial_request {
    const plan *plan;
    const int32_t *outputs; /* Tensors that groups compute, or NULL for the region's outputs. */
    uint32_t output_count;
    bool is_noise_floor; /* cpu uses its other kernels. */
    const target *like;  /* NULL, or a target as which cpu quantises its slices. */
} trial_request;

/* A loaded plan. Slices after the one that computes the last output are left out. */
typedef struct trial {
    uint32_t slice_count;
    struct trial_slice {
        size_t edge_bytes;          /* Of the region's own inputs and outputs that it touches. */
        int64_t wall_ns, engine_ns; /* In the latest run, with and without the hand-over. */
        bool runs_in_turn;          /* It cannot join its stage, although the plan asks for that. */
    } * slices;
    int64_t excess_ns;          /* What the latest run's stages took beyond their slowest slices. */
    const void **outputs;       /* Of the latest run. They are valid until the next. */
    deputy_shape *shapes;       /* Theirs. Only an open tensor's tells anything new. */
    const tensor_level *levels; /* Likewise, of the tensors at the slices' edges. */
    uint32_t level_count;
    hash key;          /* Of its request. */
    uint32_t backends; /* A bit for each that it uses. */
    int64_t making_ns; /* What its slices took to compile. */
} trial;

/* Some groups as a slice of their own, to be run on inputs that the caller has. */
typedef struct lone_run {
    int target;
    graph *slice;
    uint32_t count;
    const void *const *inputs; /* For each of `count` runs, the slice's inputs. */
    void *const *outputs;      /* For each run, room for each of the slice's outputs. */
} lone_run;

typedef struct trials trials;

/* Each function gives its backend's status. One that has `at` sets its `target` and `kind`, unless
 * the failure is no slice's. */
typedef struct trials_table {
    int64_t (*now)(const trials *t);
    int64_t (*crowded_ns)(const trials *t); /* It may be NULL. */
    /* Says whether the application's calls have paused within that time. */
    bool (*await_lull)(const trials *t, int64_t longest_ns);
    deputy_status (*accept)(trials *t, int target, graph *slice, deputy_verdict *out);
    deputy_status (*estimate)(trials *t, int target, graph *slice, deputy_cost *out,
                              deputy_cost *out_nodes);
    deputy_status (*load)(trials *t, const trial_request *request, trial **out, trial_fault *at);
    deputy_status (*run)(trials *t, trial *loaded, const sample *inputs, trial_fault *at);
    deputy_status (*run_slice)(trials *t, trial *loaded, uint32_t slice, trial_fault *at);
    deputy_status (*node_times)(trials *t, trial *loaded, uint32_t slice, double *group_ns,
                                trial_fault *at);
    deputy_status (*run_alone)(trials *t, const lone_run *run);
    deputy_status (*power)(trials *t, trial *loaded, int target, double *out_mw, trial_fault *at);
    size_t (*memory_bytes)(trials *t, int target);
    void (*close_backend)(trials *t, int backend); /* It may be NULL. */
    deputy_status (*save)(trials *t, trial *loaded, bundle *into);
    void (*free_buffers)(trial *loaded); /* It may be NULL. Only `release` follows it. */
    void (*release)(trials *t, trial *loaded);
} trials_table;

/* An implementation starts with this. trials_init sets it up. */
struct trials {
    const trials_table *table;
    const tuning_problem *problem;
    const atomic_bool *cancelled; /* Or NULL. */
    const atomic_uint *activity;  /* The request's, or NULL. */
    void (*progress)(void *user, const char *text);
    void (*show_life)(void *user);
    void *user;
    int64_t deadline;          /* After it, every trial fails with DEPUTY_TIMEOUT. */
    int64_t soft_deadline;     /* After it, only what a right plan needs is still done. */
    double standby_ns;         /* What a first run's timeout is reckoned from, or NaN. */
    uint32_t lulls_in_vain;    /* How many waits in a row have led to no undisturbed run. */
    int short_backend;         /* The one that the latest shortage was met on. */
    struct headroom *headroom; /* Or NULL, if memory is no concern. */
    trial *kept[KEPT_TRIALS];
    struct estimate *estimates[ESTIMATE_BUCKETS]; /* By their keys. */
    pool pool;
};

void trials_init(trials *t, const trials_table *table, const tuning_problem *problem);
void trials_finish(trials *t); /* Releases all that it holds. */

int64_t trials_now(const trials *t);
bool trials_are_late(const trials *t);
/* A running total of the time for which backends were ready to work and had no core. */
int64_t trials_crowded_ns(const trials *t);
unsigned trials_activity(const trials *t);
/* Whether the application has been in any call since `activity` was read. */
bool trials_were_overlapped(const trials *t, unsigned activity);
/* Waits a little for the application's calls to pause, and says whether they have. */
bool trials_await_lull(const trials *t);
void trials_progress(const trials *t, const char *format, ...) DEPUTY_PRINTF(2, 3);

/* Gives a verdict for each of the slice's nodes. */
MUST_CHECK deputy_status trials_accept(trials *t, int target, graph *slice, deputy_verdict *out,
                                       trial_fault *out_fault);

typedef struct trial_estimate {
    graph *graph;
    deputy_cost whole;
    deputy_cost *nodes; /* For each of the graph's. */
} trial_estimate;

/* `*out` lasts as long as the trials. Its costs mean nothing after a fault. */
MUST_CHECK deputy_status trials_estimate(trials *t, const plan *p, uint32_t slice,
                                         const trial_estimate **out, trial_fault *out_fault);

/* `*out` is NULL after a fault. If the standby's own plan does not load, that is an error. */
MUST_CHECK deputy_status trials_load(trials *t, const trial_request *request, trial **out,
                                     trial_fault *out_fault);
MUST_CHECK deputy_status trials_run(trials *t, trial *loaded, const sample *inputs,
                                    trial_fault *out_fault);
/* Runs one slice by itself, on zeros. */
MUST_CHECK deputy_status trials_run_slice(trials *t, trial *loaded, uint32_t slice,
                                          trial_fault *out_fault);
/* After a run, adds the engine's own time for each of the slice's nodes to that node's group. */
MUST_CHECK deputy_status trials_node_times(trials *t, trial *loaded, uint32_t slice,
                                           double *group_ns, trial_fault *out_fault);
MUST_CHECK deputy_status trials_run_alone(trials *t, const lone_run *run, trial_fault *out_fault);
/* Runs the plan for a while. Gives the power from the target's sensor or the machine's, or NaN. */
MUST_CHECK deputy_status trials_power(trials *t, trial *loaded, int target, double *out_mw);
size_t trials_memory_bytes(trials *t, int target); /* What its worker holds now, or 0. */
/* Saves the compiled slices in the cache and in the bundle. */
MUST_CHECK deputy_status trials_save(trials *t, trial *loaded, bundle *into);

/* How many plans may be loaded at once, besides kept ones. It is at least 1. */
uint32_t trials_most_loaded(const trials *t);
/* Lets the headroom free kept trials, cheapest first, when it needs their memory. */
void trials_use_headroom(trials *t, struct headroom *h);

/* Frees the backend's kept trials and its worker. It is opened again if it is needed after all. */
void trials_close_backend(trials *t, int backend);

/* Both take the trial over, and allow NULL. A kept trial holds no buffers, and its slices need not
 * be compiled again. */
void trials_keep(trials *t, trial *loaded);
void trials_release(trials *t, trial *loaded);

#endif
