/* What the files of this folder share.
 *
 * Three kinds of thread meet here: those that call, the one that does jobs (tuning and loading),
 * and the one that watches. The last two never call an engine in this process. With isolation=none,
 * jobs are done by the calling threads instead.
 *
 * Locks, in the order in which they are taken: work_lock, listing_lock, lock. The last guards all
 * the bookkeeping, and is never held over a backend call. */
#ifndef DEPUTY_SESSION_INTERNAL_H
#define DEPUTY_SESSION_INTERNAL_H

#include "run/executor.h"
#include "session/region.h"
#include "session/session.h"
#include "tune/tuner.h"

/* A node as the report lists it. The host may be gone by then, so its text is copied. */
typedef struct listed_node {
    const char *name, *op;
    const char **inputs, **outputs; /* Each ends with NULL. */
    int32_t index;
    size_t weight_bytes;
    int64_t macs;
    const char *refusal;       /* Why it stays with the host. */
    const char *direct_target; /* Or NULL. If set, `refusal` says why it is in no region. */
    bool excluded;
    region *region;
    int32_t position; /* In the region's graph. */
} listed_node;

typedef struct listing {
    struct listing *next;
    pool pool;
    int subgraph;
    listed_node *nodes;
    uint32_t node_count;
} listing;

/* A plan that is loaded. */
typedef struct service {
    struct service *next; /* Among a region's spent ones. */
    executor *executor;
    int users;
    bool needs_watching;
} service;

/* A later one covers those before it. */
typedef enum job { NO_JOB, JOB_STORE, JOB_RELOAD, JOB_FIND_PLAN, JOB_PLAN_AGAIN } job;

/* A region for one set of input shapes. */
typedef struct shape_state {
    struct shape_state *next;
    region *region;
    hash key;
    sample_set samples;
    atomic_bool cancelled;
    memo memo; /* Under work_lock. */

    tuned_plan *tuned; /* Only a job replaces it. */
    service *service; /* NULL if the plan is the standby's, cannot run here, or has been evicted. */
    job job;
    bool is_working;
    bool is_awaited;   /* Calls wait for the job. */
    bool is_suspended; /* The standby answers until a job has ended. */
    unsigned suspensions;
    /* Its plans go on probation, whatever they have passed, until one that is no stopgap has
     * served it. */
    bool is_distrusted;
    bool is_evicted;
    bool is_collecting;
    bool wants_new_sample; /* Tuning failed, and its first sample may be why. */
    bool has_raced_again, has_judged_again;
    int users;
    uint64_t last_call; /* By the region's count. */
    int64_t last_used;

    uint8_t failures[MAX_BACKENDS], wrong_answers[MAX_BACKENDS]; /* Lately. */
    unsigned doubts;
    uint8_t *avoided; /* As in `steering`. */
    int64_t retry_at; /* When to lift that, or to try a failed job again; 0 for never. */
    unsigned retries;
    deputy_status error; /* What calls fail with, under `strict`. */
    char problem[400];   /* That error, or why there is no plan. */
} shape_state;

#define SIGHTINGS 128

/* Once closed, a region keeps only what the report needs. */
struct region {
    region *next;
    session *session;
    int subgraph;
    int references;
    hash nodes_key;
    int threads;
    bool takes_model_inputs;
    bool is_reclaimed; /* The host has claimed its subgraph before, with other shapes. */
    double work;
    int32_t *indexes; /* The host's, for each node. */
    uint32_t node_count;
    graph *graph;
    compiled *standby;
    region *shadow;       /* Under shadow_lock. */
    bool *decides_shapes; /* For each tensor. */

    shape_state *states; /* The latest that was called comes first. */
    uint32_t state_count;
    uint64_t calls;
    struct sighting {
        uint32_t tag, count;
    } * sightings;          /* Of shapes that have no state. */
    service *spent;         /* Their cpu slices wait for a calling thread to free them. */
    json_t *final_snapshot; /* region_snapshot, as of closing. */
};

/* Options that have been replaced are kept, since other threads may still be reading them. */
typedef struct options_link {
    struct options_link *next;
    options *options;
} options_link;

typedef struct backend_state {
    restraint restraint;
    int64_t retry_at; /* When it is no longer dropped or slowed; 0 for never. */
    unsigned drops;
    bool has_faulted; /* In this session. */
    bool fault_is_noted, is_announced;
    atomic_bool is_usable, senses;
} backend_state;

typedef enum arm { BASELINE, CANDIDATE, IN_SHADOW } arm;

typedef struct arm_tally {
    int64_t calls, fallbacks;
    int64_t timed_calls; /* Those that were neither compared nor made while tuning. */
    double ns, error;    /* Their sum, and the largest. */
} arm_tally;

typedef struct rollout {
    _Atomic arm arm;
    const region *_Atomic leader;
    hash key, rolled_back; /* Of candidates. */
    bool is_recalled;      /* The cache has been asked whether an earlier start withdrew it. */
    char reason[400];
    arm_tally tallies[2]; /* The baseline's, and the candidate's. */
    arm_tally window;     /* The candidate's, since it was last judged. */

    pthread_mutex_t shadow_lock; /* Taken before any other. */
    session *shadow;
    const options *shadow_follows;
    int64_t next_repeat;
    bool is_repeating;
} rollout;

typedef struct helper_thread {
    pthread_t thread;
    pthread_cond_t wake;
    bool is_started;
} helper_thread;

struct session {
    session *next;
    int number;
    atomic_int references;
    unsigned fork_count;
    deputy_format format;
    char host_name[64];
    const void *host_api;
    bool shares_regions;
    atomic_bool has_private_weights;
    journal *journal;
    options *_Atomic options;
    atomic_bool options_are_greeted;
    backend *cpu; /* In this process: for the standbys, and for cpu slices. */

    pthread_mutex_t work_lock; /* One job at a time. What follows is set by the first. */
    pool pool;
    backend_spec specs[MAX_BACKENDS];
    _Atomic uint32_t spec_count;
    store *store;
    bundle *bundle;
    backend_set tuning_backends;

    pthread_mutex_t listing_lock; /* Listings and regions are freed only under it. */
    listing *listings;

    pthread_mutex_t lock;
    pthread_cond_t changed; /* A job has ended, or a user has left. */
    deputy_options *given;
    char *config_text; /* As last accepted, so that a bad edit blocks no other change. Or NULL. */
    options_link *all_options;
    char fingerprint[HASH_TEXT_SIZE];
    json_t *model, *backends; /* The report's. */
    region *regions;
    _Atomic uint64_t excluded_matches; /* A bit for each of the first patterns. */
    backend_state backend_states[MAX_BACKENDS];
    bool cpu_is_hot, battery_is_low;
    bool has_news;             /* For the governor, which need not wait for its next turn. */
    struct governor *governor; /* The watch thread's own. */
    rollout rollout;
    helper_thread jobs, watch;
    bool watch_is_wanted, is_ending;
    bool has_workers_for_tuning, is_writing;
    int waiters;
    char progress[200];
};

/* ---- session.c ---- */

bool session_is_inherited(const session *s);
/* The main graph chooses sections of the config file. */
MUST_CHECK deputy_status session_identify(session *s, const deputy_graph *main_graph);
MUST_CHECK deputy_status session_identify_as(session *s, const char *fingerprint);
MUST_CHECK deputy_status session_open_cpu(session *s);
/* Takes the options over and puts them in force. With the lock. */
MUST_CHECK deputy_status session_adopt_options(session *s, options *o, arm taken);
environment session_environment(session *s, const region *r, const atomic_bool *cancelled);

/* ---- equipment.c ---- */

/* Settles which backends there are, and opens the cache and the bundle. With work_lock. */
MUST_CHECK deputy_status session_equip(session *s);
bool session_is_equipped(session *s); /* Without any lock. It equips the session if it can. */
backend_set session_backends(session *s, purpose use);
/* For `strict`. */
MUST_CHECK deputy_status session_check_backends(session *s);
/* Keeps the table for the report, and warns of named backends that cannot be used. */
void session_note_backends(session *s, const target_table *table);

/* ---- reconfigure.c ---- */

/* Fails unless all that differs can change in a running session. */
MUST_CHECK deputy_status check_live_changes(const options *before, const options *after,
                                            bool *out_any);
MUST_CHECK deputy_status session_replace_given(session *s, const deputy_options *given);
MUST_CHECK deputy_status session_reread_config(session *s);
/* With the lock: whether the policy, a pin or a limit differs from what the session began with. */
bool session_has_new_aims(const session *s);
void session_accept_config(session *s, const options *o); /* With the lock. */
/* For the first call under new options, without any lock: warns of each pattern that matches no
 * node, and has the watch thread look at them. */
void session_greet_options(session *s);

/* ---- governor.c ---- */

/* Without the lock. Gives the time of its next turn. */
int64_t govern(session *s);
void governor_destroy(struct governor *g);

/* ---- rollout.c, shadow.c ---- */

/* The caller destroys `*out`, even after a failure. */
MUST_CHECK deputy_status candidate_given(const deputy_options *given, const char *candidate,
                                         deputy_options **out);
/* With the lock: the options that this device serves with, and why. */
MUST_CHECK deputy_status resolve_for_arm(session *s, const deputy_options *given,
                                         const char *config_text, options **out, arm *out_arm);
void rollout_adopt(session *s, arm taken);
json_t *rollout_json(const session *s);
/* Without it. */
/* A model's call is counted at one region: the first that was called, of those that are open. */
bool leads_calls(const region *r);
void session_count_call(session *s, const region *r, bool is_candidate, arm_tally call);
void rollout_recall(session *s);
void rollout_review(session *s);
void shadow_call(region *r, const deputy_call *answered);

/* ---- listing.c ---- */

MUST_CHECK deputy_status listing_create(int subgraph, const deputy_graph *view, listing **out);
void listing_sort(listing *l); /* From the graph's order into that of the host's indexes. */
void listing_destroy(listing *l);

/* ---- region.c ---- */

MUST_CHECK deputy_status region_create(session *s, graph *g, int threads, region **out);
void region_destroy(region *r);
/* region_run without its bookkeeping. `out` is NULL unless a rollout counts the call. */
MUST_CHECK deputy_status region_answer(region *r, deputy_call *call, arm_tally *out);
extern atomic_uint call_activity; /* For tuning_request's `activity`: the whole process's calls. */

/* ---- shapes.c; with the lock, but for the two that destroy ---- */

hash shapes_key(const region *r, const deputy_buffer *inputs);
/* The state for these shapes, made if they have earned one; else NULL. One that had to make room is
 * left in `*out_evicted`. */
shape_state *shape_state_for(region *r, hash key, shape_state **out_evicted);
shape_state *shape_state_create(region *r, hash key);
void shape_state_destroy(shape_state *state);
void services_destroy(service *list);
void trim_samples(shape_state *state);

/* Without the lock. Every open state, kept from being freed; NULL when out of memory. */
shape_state **hold_states(session *s, size_t *out_count);
void release_states(session *s, shape_state **states, size_t count);

/* ---- jobs.c ---- */

/* With the lock. */
void job_request(shape_state *state, job wanted);
void job_suspend(shape_state *state);
/* Returns once the state has no job. With the lock, which it lets go of meanwhile. */
void job_await(shape_state *state);
/* Without the lock. */
void jobs_stop(session *s);

/* ---- planning.c ---- */

/* Does the state's job. With work_lock, and without the lock. */
void do_job(shape_state *state, job wanted);

/* ---- recovery.c; with the lock ---- */

void recover(shape_state *state, const outcome *what);
void drop_backend(session *s, int b);
/* Plans again wherever the steering may have changed the best plan. Plans that use a backend in
 * `unfit`, a bit for each, stop serving at once. */
void steer(session *s, uint32_t unfit);
steering steering_of(const session *s);
int64_t pause_after(unsigned retries);
/* Lifts what has been waited out, and gives the time of the next thing to lift. */
int64_t lift_restraints(session *s, int64_t now);

/* ---- watch.c ---- */

/* With the lock. */
void watch_wake(session *s);
void watch_stop(session *s);

/* ---- summary.c ---- */

json_t *describe_model(const deputy_graph *view, const char *fingerprint);
/* The region's state, and under "description" its plan's text. With the lock. */
json_t *region_snapshot(const region *r);

/* ---- files.c ---- */

void write_metrics(session *s);

/* ---- limits.c ---- */

bool has_limits(const options *o);
/* With policy=cpu nothing is tuned, unless a limit has to be checked. */
bool needs_no_plan(const options *o);
/* Adds `summary` and `limits` to a report that has its regions. */
void add_totals(json_t *report, const options *o);

#endif
