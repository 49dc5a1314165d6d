/* A session's backends, and the targets that they offer. */
#ifndef DEPUTY_RUN_TARGETS_H
#define DEPUTY_RUN_TARGETS_H

#include "graph/groups.h"
#include "plan/planner.h"
#include "rewrite/equivalents.h"
#include "rewrite/quantize/quantizer.h"
#include "run/environment.h"

#define CPU 0 /* Both the first backend and the first target. */

typedef enum purpose { FOR_TUNING, FOR_SERVING, FOR_SPOT_CHECKS } purpose;

/* A device that can only be estimated has its answers judged on its format's plainest CPU kernels.
 * backend_set_open takes this as the number of that stand-in. */
#define STAND_IN(format) (MAX_BACKENDS + (int)(format))

/* Backends that are opened for one purpose when they are first needed. One thread at a time. */
typedef struct backend_set {
    purpose purpose;
    const backend_spec *specs; /* cpu comes first. */
    uint32_t count;
    backend *borrowed_cpu;           /* The one in this process, if that is the one to use. */
    backend *open[MAX_BACKENDS + 2]; /* After the specs' come the two formats' stand-ins. */
} backend_set;

/* A backend is opened for the format that it will be shown. It lasts as long as the set, or as any
 * slice that is compiled on it. */
MUST_CHECK deputy_status backend_set_open(backend_set *set, const environment *env, int number,
                                          deputy_format format, backend **out);
void backend_set_close(backend_set *set);

typedef struct backend_facts {
    const backend_spec *spec;
    deputy_status status; /* Unless DEPUTY_OK it has no targets, and `problem` says why. */
    char problem[400];
    deputy_capabilities capabilities;
    hash identity;
    deputy_format format; /* In which it is given the model. */
    char stand_in[48];    /* What computes its answers if it only estimates, or "". */
} backend_facts;

/* A place where a slice can run: a backend, one of its modes, and how a slice is fitted to it. */
typedef struct target {
    char name[96];
    int backend;
    int mode;
    rewrite_recipe recipe;
    equivalent_choices *equivalents; /* Or NULL. They are applied before the recipe. */
    deputy_format format;            /* Of the variants that the recipe makes. */
    bool translates;                 /* That is not the format of the model. */
    bool has_edges;                  /* Deputy does the conversions at the edges of its slices. */
    bool has_stand_in;               /* Its slices are compiled and run on STAND_IN(format). */
    bool is_rewritten; /* It has one of its backend's recipes, which `plain` is without. */
    int plain;
    const bool *changes; /* If it is rewritten: for each group, whether the recipe changes it. */
    /* NULL unless it quantises, which counts as rewritten. That comes before the equivalents. */
    const quantizer *quantizer;
    rewrite_recipe float_recipe; /* And this before that, since its patterns are of floats. */
} target;

/* Whether it computes as the standby does, so that its answers need no check. */
static inline bool target_is_reference(const target *t)
{
    return t->backend == CPU && !t->is_rewritten;
}

/* Whether it computes this group as the standby does. */
static inline bool target_is_reference_for(const target *t, uint32_t g)
{
    return t->backend == CPU && !(t->is_rewritten && t->changes[g]);
}

/* How it computes a group that the model has in float. */
static inline int8_form target_form(const target *t, const grouping *gs, uint32_t g)
{
    return quantizer_form(t->quantizer, gs->graph, group_node(gs, g));
}

/* Makes a slice into what the target's backend is shown. */
MUST_CHECK deputy_status target_fit(const target *t, variant_use use, variant *slice);
/* Only the first steps of that, which leave the slice in the model's format. */
MUST_CHECK deputy_status target_prepare(const target *t, variant *slice);
/* Only those that come before the equivalents. */
MUST_CHECK deputy_status target_quantize(const target *t, variant *slice);

static inline deputy_status target_backend(backend_set *set, const environment *env,
                                           const target *t, backend **out)
{
    return backend_set_open(set, env, t->backend, t->format, out);
}

/* The backend that compiles and runs the target's slices. */
static inline deputy_status target_runner(backend_set *set, const environment *env, const target *t,
                                          backend **out)
{
    return backend_set_open(set, env, t->has_stand_in ? STAND_IN(t->format) : t->backend, t->format,
                            out);
}

typedef struct target_table {
    backend_facts backends[MAX_BACKENDS];
    uint32_t backend_count;
    target targets[MAX_TARGETS];
    uint32_t count;
    int noise_floor_mode; /* cpu's, or -1. */
    calibration
        *calibration; /* The quantizers', or NULL if there are none. The grouping owns it. */
} target_table;

/* Opens the set's first `count` backends, and lists their targets for slices of this format. It
 * fails only if cpu cannot be opened. */
MUST_CHECK deputy_status target_table_open(target_table *table, backend_set *set, uint32_t count,
                                           const environment *env, deputy_format format,
                                           bool quantized);
int target_named(const target_table *table, const char *name); /* Or -1. */
/* The backend whose figures stand for cpu's. A simulator may price its own chip's CPU. */
int target_cpu_pricer(const target_table *table);

/* The target with the same backend and mode, and without rewrites. */
static inline int target_plain(const target_table *table, int t)
{
    return table->targets[t].is_rewritten ? table->targets[t].plain : t;
}

static inline bool target_is_on_cpu(const target_table *table, int t)
{
    return table->targets[t].backend == CPU;
}

static inline const deputy_capabilities *target_capabilities(const target_table *table, int t)
{
    return &table->backends[table->targets[t].backend].capabilities;
}

static inline const deputy_mode *target_mode(const target_table *table, int t)
{
    return &target_capabilities(table, t)->modes[table->targets[t].mode];
}

/* Whether there are answers to judge: its own, or a stand-in's. */
static inline bool target_answers(const target_table *table, int t)
{
    return table->targets[t].has_stand_in || target_capabilities(table, t)->features & DEPUTY_RUNS;
}

/* The report's word for it: an emulator counts as simulated. */
const char *timing_name(deputy_timing timing);

#endif
