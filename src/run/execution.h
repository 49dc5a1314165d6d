/* What executor.c, call.c and upkeep.c share. */
#ifndef DEPUTY_RUN_EXECUTION_H
#define DEPUTY_RUN_EXECUTION_H

#include "check/pace.h"
#include "run/drift.h"
#include "run/envelopes.h"
#include "run/executor.h"
#include "run/paired_times.h"
#include "run/payoff.h"
#include "run/probation.h"
#include "run/sample.h"
#include "run/spot.h"

struct executor {
    const target_table *table;
    const criteria *criteria;
    runner *runner;
    journal *journal;
    bool is_simulated;
    uint32_t lendable_caches; /* As kv_lending_prepare gives. */
    pool pool;
    difference *differences; /* Each part's for each lane, and then for spot checks. */
    spot *_Atomic spot;
    bool spot_has_failed;
    bool uses_device;         /* Other than the processor. */
    atomic_bool has_compared; /* A call has run the standby since the last upkeep. */
    atomic_bool is_compiled;
    atomic_bool has_lacked_a_bucket;
    atomic_bool rests; /* As `payoff` says, for calls to read without the lock. */
    _Atomic int64_t good_calls;
    _Atomic int64_t misfit_calls;   /* A tensor did not have the shape that was assumed. */
    atomic_bool *has_misfitted;     /* For each tensor. */
    atomic_bool has_gone_unchecked; /* Until a call has, no worker is started for spot checks. */

    pthread_mutex_t lock;
    uint64_t checked_sizes; /* A bit for each octave of sizes in which a call has passed here. */
    probation probation;
    drift drift;
    payoff payoff;
    paired_times paired;
    bool has_rested;
    int64_t over_budget_count; /* Of the answers that were compared. */
    envelope *envelopes;       /* For each crossing. */
    bool *copied;              /* For each crossing, in the latest call. */
    pace pace;                 /* Its share never changes, and needs no lock. */
    bool checks_itself;        /* Calls make the spot checks, because no worker will. */
};

/* Hands one call's differences to probation, and fills in the outcome. Without the lock. */
judgement executor_judge(executor *e, const difference *differences, const deputy_buffer *inputs,
                         hash digest, outcome *out);
const char *executor_describe(const executor *e, const judgement *j, char *text, size_t size);
/* The target that an event names when the plan as a whole is wrong. */
const char *executor_suspect(const executor *e);

#endif
