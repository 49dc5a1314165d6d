/* One tuning in progress, as the files of this folder share it. Their functions fail only when the
 * tuning as a whole must stop. A backend's failure is a result, not an error. */
#ifndef DEPUTY_TUNE_TUNING_H
#define DEPUTY_TUNE_TUNING_H

#include "os/sensors.h"
#include "run/runner.h"
#include "tune/findings.h"
#include "tune/tuner.h"

#define MEGABYTE 1048576.0
#define NO_TARGET (-1)
#define KEPT_RUNNERS 8

/* Why a group has the choice of targets that it has. */
typedef enum compulsion { FREE, BY_PIN, BY_POLICY } compulsion;

typedef struct tuning {
    environment env;
    const tuning_request *request;
    tuned_plan *result;
    const grouping *gs;
    const target_table *table;
    sample *first; /* The inputs that shapes and times are taken with. */
    findings findings;
    power_meter meter;          /* Its path is "" if there is none. */
    int cpu_estimator;          /* A backend that prices the CPU of its own chip, or CPU. */
    uint32_t remembered;        /* A bit for each backend that faults at every start. */
    int64_t soft_deadline;      /* After it, only what a right plan needs is still done. */
    uint32_t flakes;            /* Failures that did not repeat. */
    bool met_outage;            /* So its findings are not kept. */
    runner *kept[KEPT_RUNNERS]; /* So that their slices need not be compiled again. */
    uint32_t kept_count;
    struct estimate *estimates;
    struct accuracy *accuracy;
    struct suspects *suspects;
    struct appeal *appeals;
    uint32_t *choices; /* For each group, a bit for each target that a plan may use. */
    compulsion *compulsions;
    double *work_before; /* For each group, and for the end: the sum of nominal_ns. */
    json_t *rejected;    /* Candidates that won a race and were wrong. */
    json_t *candidates;  /* The report's. */
    json_t *accuracy_json;
    pool pool;
} tuning;

static inline bool is_late(const tuning *t)
{
    return clock_now() > t->soft_deadline;
}

/* Whether any call has run since `activity` was read. */
static inline bool was_overlapped(const tuning *t, unsigned activity)
{
    return activity % (CALL_BEGINS - CALL_ENDS) != 0 || activity != *t->request->activity;
}

/* For such a model every run counts, so the tuner makes do with fewer. */
static inline bool is_slow(const tuning *t)
{
    return t->findings.standby_ns > 30 * MILLISECOND;
}

static inline bool is_open_to(const tuning *t, uint32_t g, int target_number)
{
    return cell_at(&t->findings, g, target_number)->obstacle == NO_OBSTACLE;
}

static inline const char *name_of(const tuning *t, int target_number)
{
    return t->table->targets[target_number].name;
}

/* ---- shaping.c ---- */

/* The region with every shape known, and with what is computed from shapes made constant. */
MUST_CHECK deputy_status shape_region(const environment *env, backend *cpu, graph *region,
                                      const sample *inputs, graph **out);

/* ---- trial.c ---- */

/* Fails once the tuning is cancelled or out of time. Ask before blaming any backend. */
MUST_CHECK deputy_status tuning_may_go_on(const tuning *t);
void tuning_progress(const tuning *t, const char *format, ...) DEPUTY_PRINTF(2, 3);
MUST_CHECK deputy_status tuning_backend(tuning *t, int target_number, backend **out);
deputy_timing timing_of(const tuning *t, int target_number);

/* What was wrong with a plan. */
typedef struct flaw {
    obstacle obstacle; /* NO_OBSTACLE if nothing was. */
    int target;        /* The one that failed, or NO_TARGET if the answers were merely wrong. */
    const char *kind;  /* For an event. */
    char text[400];
} flaw;

/* `*out` is NULL if the plan has a flaw. With `outputs` NULL they are the region's. */
MUST_CHECK deputy_status trial_load(tuning *t, const plan *p, const int32_t *outputs,
                                    uint32_t output_count, runner **out, flaw *out_flaw);
/* Runs it in its first lane. */
MUST_CHECK deputy_status trial_run(tuning *t, runner *r, const sample *inputs, flaw *out_flaw);
/* Takes the runner over. NULL is allowed. */
void trial_keep(tuning *t, runner *r);
void trial_release_all(tuning *t);
/* `out_nodes`, by the graph's node, and `out_graph` may both be NULL. Both last as long as `t`. */
MUST_CHECK deputy_status trial_estimate(tuning *t, const plan *p, uint32_t slice, deputy_cost *out,
                                        const deputy_cost **out_nodes, const graph **out_graph,
                                        flaw *out_flaw);
/* The same cuts, with cpu in place of the targets that `runs` turns down. NULL if out of memory. */
plan *stand_in(const tuning *t, const plan *p, bool (*runs)(const tuning *, int));

/* ---- support.c ---- */

MUST_CHECK deputy_status ask_for_support(tuning *t, int target_number);

/* ---- race.c ---- */

#define MAX_RACERS (MAX_TARGETS + 8)

typedef struct race {
    plan *plans[MAX_RACERS]; /* The first is the standby's. */
    uint32_t count;
    int64_t budget_ns;
    bool is_contest;          /* Only the winner matters, so losers leave early. */
    bool is_unpaired;         /* The standby sits out, and the times are taken as they come. */
    double noise[MAX_RACERS]; /* The relative standard error of each plan's time. */
    bool contended;
    uint32_t flawed; /* The plan that `flaw` is about. */
    flaw flaw;
} race;

double median(double *values, uint32_t count); /* Sorts them. */

/* Times the plans in interleaved rounds, and fills in their figures. These are on the scale of the
 * findings' standby_ns, which the first race sets. */
MUST_CHECK deputy_status run_race(tuning *t, race *r);

/* ---- pricing.c ---- */

MUST_CHECK deputy_status price_standby(tuning *t);
MUST_CHECK deputy_status price_target(tuning *t, int target_number);
/* A rough time from the group's work alone. */
double nominal_ns(const tuning *t, uint32_t g);

/* ---- power.c ---- */

void find_power_meter(tuning *t);
/* Runs the plan, which is mostly on the target, if any sensor can tell what that draws. */
MUST_CHECK deputy_status measure_power(tuning *t, const plan *p, int target_number);

/* ---- choices.c ---- */

/* Works out `choices` from the findings, the steering, the pins and the policy. */
void update_choices(tuning *t);
/* Why the steering keeps the group off the target, as a reason code; NULL if it does not. */
const char *restraint_on(const tuning *t, uint32_t g, int target_number, const char **out_text);
const pattern *pin_of(const tuning *t, uint32_t g);
bool pin_names(const tuning *t, const pattern *pin, int target_number);
hash hash_pins(const tuning *t, hash h);

/* ---- solve.c ---- */

/* How to make a plan from the choices, which may have narrowed since it was last made. */
typedef struct recipe {
    int greedy;     /* All that may go on this target; or NO_TARGET, for the planner's choice. */
    double toll_ns; /* For the planner: what each slice costs beyond what the findings say. */
} recipe;

/* The caller frees the plan. Its figures are predictions. */
MUST_CHECK deputy_status make_plan(tuning *t, recipe how, const uint32_t *choices, plan **out);
/* Adds up the slices' times, and gives them the power and the memory of their groups. */
void total_figures(const tuning *t, plan *p);
double slowdown_of(const tuning *t, int target_number);
/* By how much the plan misses the limits, relatively and in sum. */
double plan_miss(const tuning *t, const plan *p);
double plan_score(const tuning *t, const plan *p); /* Lower is better. */

/* ---- synthetic.c ---- */

/* New inputs in the likeness of `like`. NULL when out of memory. */
sample *synthesize(const graph *g, const sample *like, uint64_t seed);

/* ---- reference.c, accuracy.c ---- */

/* Which samples to try. With none, a plan is only compiled. */
typedef struct exam {
    uint8_t samples[MAX_SAMPLES];
    uint32_t count;
} exam;

typedef struct assessment {
    double score; /* The worst error over its budget: above 1 fails. Infinite for a failure. */
    double error; /* That error. */
    flaw flaw;
    exam telling; /* The samples that show the flaw best. */
} assessment;

/* With `which` NULL it tries every sample, and records in `p` how long its slices took. */
MUST_CHECK deputy_status assess(tuning *t, plan *p, const exam *which, assessment *out);
/* Copies the budgets and the figures of the latest full assessment, which `p` passed. */
MUST_CHECK deputy_status adopt_assessment(tuning *t, const plan *p);
/* A search stops at the first plan that passes, which on few samples may be luck. So once a plan
 * has been wrong, cures face as many new samples as are cheap. */
MUST_CHECK deputy_status widen_reference(tuning *t);
uint32_t real_sample_count(const tuning *t);
const sample *sample_at(const tuning *t, uint32_t i);
void accuracy_destroy(struct accuracy *a);

/* ---- blame.c ---- */

/* Moves the groups that are to blame for `failed` off their targets: always at least one. */
MUST_CHECK deputy_status blame(tuning *t, const plan *p, const assessment *failed);
/* Whether any group has left the target for wrong answers. */
bool has_erred(const tuning *t, int target_number);
/* For a flaw that has been seen once: blames it if it repeats. */
MUST_CHECK deputy_status look_into(tuning *t, plan *p, const flaw *seen);

/* Once the recipe's plan is right: lets back each group that only shared another's fault, and looks
 * for the like of those that stay convicted. */
MUST_CHECK deputy_status hear_appeals(tuning *t, recipe how);

/* ---- survey.c ---- */

/* Measures the own error of one group, or with NO_GROUP the own and inherited errors of all. */
MUST_CHECK deputy_status survey(tuning *t, int target_number, int32_t only, const exam *which);
/* Measures the own error of each group of the op that is still open to the target, until late. */
MUST_CHECK deputy_status survey_op(tuning *t, int target_number, const char *op, const exam *which);
/* The largest own error in quantisation steps. NaN unless measured, on 8 bits or fewer. */
double own_error_steps(const tuning *t, uint32_t g, int target_number);

/* ---- search.c ---- */

/* Leaves the best plan that is right in the result. */
MUST_CHECK deputy_status search(tuning *t);
MUST_CHECK deputy_status settle_for_standby(tuning *t);

/* ---- describe.c, reasons.c, advice.c ---- */

MUST_CHECK deputy_status describe(tuning *t);
json_t *group_reason(const tuning *t, uint32_t g);
json_t *group_targets(const tuning *t, uint32_t g);
void gather_notices(tuning *t);
MUST_CHECK deputy_status give_advice(tuning *t, json_t *advice);
deputy_timing plan_timing(const tuning *t, const plan *p);

/* ---- stored.c ---- */

void make_keys(tuning *t);
/* Fills in the result from a bundle, the memo or the cache. */
bool recall_plan(tuning *t);
/* True if a longer deadline has reopened any verdict. */
bool recall_findings(tuning *t);
void store_findings(tuning *t);

#endif
