/* What one tuning is about. Nothing in it changes while the tuning lasts. */
#ifndef DEPUTY_TUNE_PROBLEM_H
#define DEPUTY_TUNE_PROBLEM_H

#include "files/samples.h"
#include "plan/findings.h"
#include "plan/shape_range.h"
#include "run/plan.h"
#include "run/sample.h"

#define NO_TARGET (-1)

enum { SHORT_END, LONG_END, END_COUNT }; /* Of a range of shapes. */

typedef struct tuning_problem {
    const options *options;
    journal *journal;
    const graph *region;
    const grouping *gs; /* Of the region for these shapes. */
    const target_table *table;
    sample *first;                   /* The inputs that shapes and times are taken with. */
    sample_set *samples;             /* The application's, to which calls may add meanwhile. */
    bool takes_model_inputs;         /* Whether the `samples` folder applies to this region. */
    bool gives_answers;              /* Its outputs are simply the model's. */
    double time_share, memory_share; /* This region's parts of the session's limits. */
    double error_share;              /* Its part of the accuracy budget; 0 stands for all of it. */
    uint64_t state_outputs;          /* A bit for each output that comes back as an input. */
    const struct released_plan
        *released_plans;     /* The bundle's, for parts of the region; or NULL. */
    const char *power_meter; /* The name of the machine's power sensor, or NULL. */
    sample *ends[END_COUNT]; /* A range is raced on these too. Each may be NULL. */
    size_span sizes;         /* A range's, which tell it from others of its family. */
} tuning_problem;

static inline const char *problem_target_name(const tuning_problem *p, int target_number)
{
    return p->table->targets[target_number].name;
}

/* The backend whose figures stand for the target's. A simulator may price its own chip's CPU. */
int problem_pricing_backend(const tuning_problem *p, int target_number);
deputy_timing problem_timing(const tuning_problem *p, int target_number);
deputy_timing problem_plan_timing(const tuning_problem *p, const plan *of); /* The weakest. */
figure_source problem_source(deputy_timing timing); /* An emulator counts as simulated. */

/* A rough time from the group's work alone. */
double problem_nominal_ns(const tuning_problem *p, uint32_t g);
/* The position in the region of the node that names the group. */
uint32_t problem_leader(const tuning_problem *p, uint32_t g);
#define GROUP_NAME_SIZE 120
/* For a message, such as: node 7 (Conv "stem"). A long name is cut short. Returns `out`. */
const char *problem_group_name(const tuning_problem *p, uint32_t g, char out[GROUP_NAME_SIZE]);
bool problem_group_has_op(const tuning_problem *p, uint32_t g, const char *op);

bool problem_takes_samples(const tuning_problem *p); /* Whether the `samples` folder is for it. */
/* Visits the samples in the options' folder, and passes over the masks of their truth. */
MUST_CHECK deputy_status problem_read_folder(const options *o, const deputy_tensor *inputs,
                                             uint32_t count, sample_visitor *visit, void *user);
/* The same, fitted to the region's inputs. */
MUST_CHECK deputy_status problem_read_samples(const tuning_problem *p, sample_visitor *visit,
                                              void *user);

/* The caller releases the graph. */
MUST_CHECK deputy_status problem_slice(const tuning_problem *p, const int32_t *groups,
                                       uint32_t count, graph **out);
/* The same cuts, with cpu in place of each target that `runs` turns down. NULL if out of memory. */
plan *problem_stand_in(const tuning_problem *p, const plan *like,
                       bool (*runs)(const tuning_problem *, int));

#endif
