/* Injected faults: "KIND key=value ...; KIND ...", as docs/devices.md describes them. */
#ifndef DEPUTY_SIM_FAULTS_H
#define DEPUTY_SIM_FAULTS_H

#include "sim.h"

#include <pthread.h>
#include <stdatomic.h>

#define MAX_FAULTS 32

typedef enum phase { IN_OPEN, IN_ACCEPT, IN_COMPILE, IN_LOAD, IN_RUN, PHASE_COUNT } phase;

typedef enum fault_kind {
    /* In any phase. */
    FAULT_COUNT,
    FAULT_ERROR,
    FAULT_CRASH,
    FAULT_ABORT,
    FAULT_EXIT,
    FAULT_HANG,
    FAULT_RESET,
    FAULT_LEAK_MEMORY,
    FAULT_LEAK_FILES,
    FAULT_ONE_THREAD,
    FAULT_ONE_CALL,
    /* In the support query. */
    FAULT_REFUSE,
    /* In a run. */
    FAULT_LATE,
    FAULT_UNWRITTEN,
    FAULT_SLOW,
    /* In a run, to values. */
    FAULT_ZERO,
    FAULT_NAN,
    FAULT_OVERFLOW,
    FAULT_SATURATE,
    FAULT_WRONG,
    FAULT_SCALE,
    FAULT_NOISE,
    /* In a run, to how a node computes. */
    FAULT_TIES,
    FAULT_AS_FLOAT,
    FAULT_NO_WRAP,
    FAULT_ANY_INDEX,
} fault_kind;

typedef struct range {
    int64_t first, last;
} range;

typedef struct fault {
    fault_kind kind;
    phase phase;
    const char *op, *name, *fused, *mode, *trigger, *counter; /* Or NULL. */
    range index, call;
    bool picks_nodes;
    bool when_serving, when_tuning;
    double every, size;
    double above, below; /* Bounds on the largest magnitude among the values that it changes. */
    atomic_llong calls;
} fault;

typedef uint32_t fault_set; /* 1 << position */

typedef struct injector {
    const deputy_core *core;
    char *text; /* Cut into the faults' words. */
    fault faults[MAX_FAULTS];
    uint32_t count;
    bool serving;
    pthread_t opener;
    atomic_int callers, resets;
    struct leak *leaks; /* Given back at close, so that only a live device leaks. */
} injector;

/* `out` starts zeroed, and needs faults_free whatever the result. */
deputy_status faults_parse(const deputy_core *core, const char *text, injector *out);
void faults_free(injector *in);
const char *fault_name(fault_kind kind);

bool fault_picks(const fault *f, const deputy_graph *g, const deputy_node *node);
/* The faults that calls with this slice can meet. `g` and `mode` are NULL for IN_OPEN. */
fault_set faults_select(const injector *in, phase when, const deputy_graph *g, const char *mode);
/* Counts a call, and commits those of `selected` that are due. The caller is left to commit those
 * from FAULT_REFUSE on, among `out_due`. */
deputy_status faults_strike(injector *in, fault_set selected, fault_set *out_due);

#endif
