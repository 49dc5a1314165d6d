/* What executor.c, call.c and upkeep.c share. */
#ifndef DEPUTY_RUN_EXECUTION_H
#define DEPUTY_RUN_EXECUTION_H

#include "run/drift.h"
#include "run/executor.h"
#include "run/probation.h"
#include "run/spot.h"

struct executor {
    const target_table *table;
    runner *runner;
    journal *journal;
    double share; /* Of time, for spot checks. */
    bool is_simulated;
    pool pool;
    difference *differences; /* For each lane, and then for spot checks. */
    spot *_Atomic spot;
    bool spot_has_failed;
    atomic_bool is_compiled;
    _Atomic int64_t good_calls;
    atomic_bool has_gone_unchecked; /* Until a call has, no worker is started for spot checks. */

    pthread_mutex_t lock;
    bool is_proven; /* One call has been compared since it was loaded. */
    probation probation;
    drift drift;
    double *trusted_peak;   /* For each crossing. */
    bool *copied;           /* For each crossing, in the latest call. */
    int64_t next_own_check; /* When a call checks itself, because no worker will. */
};

/* Hands one call's differences to probation, and fills in the outcome. Without the lock. */
judgement executor_judge(executor *e, const difference *differences, const deputy_buffer *inputs,
                         hash digest, outcome *out);
const char *executor_describe(const executor *e, const judgement *j, char *text, size_t size);
/* The target that an event names when the plan as a whole is wrong. */
const char *executor_suspect(const executor *e);
/* When another check is affordable, after one that has run since `start` on so many threads. */
int64_t executor_next_check(const executor *e, int64_t start, int64_t threads);

#endif
