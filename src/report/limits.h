/* Limits hold for a whole session, so they are checked against the totals of its regions. */
#ifndef DEPUTY_REPORT_LIMITS_H
#define DEPUTY_REPORT_LIMITS_H

#include "report/snapshot.h"

#define LIMIT_COUNT 7

/* Every figure is NaN while no region has a plan. */
typedef struct totals {
    double latency_ms, cpu_latency_ms, power_mw, memory_mb;
    double error, cosine, top1_agreement; /* Each is the worst of any output. */
    double accuracy_drop;
    const char *truth_problem; /* Why there is no such figure, or NULL. It is the snapshot's. */
    bool lacks_named_backends; /* The figures are the CPU's, and the user asked about others. */
    /* The accuracy figures are those of the model's outputs. If not, the error is a sum over
     * regions. */
    bool is_verified;
    figure_source source; /* It is the weakest of any region. */
} totals;

typedef enum limit_standing { LIMIT_MET, LIMIT_UNVERIFIED, LIMIT_MISSED } limit_standing;

typedef struct limit_result {
    const char *name;
    double limit, value;
    limit_standing standing;
    const char *note; /* Why it is unverified, or NULL. */
    bool is_error;    /* It is missed, or it could have been verified and was not. */
} limit_result;

bool limits_are_set(const options *o);
/* With policy=cpu nothing is tuned, unless a limit has to be checked. */
bool limits_need_a_plan(const options *o);

totals limits_totals(const session_snapshot *s);
/* Gives a result for each limit that is set, and none while no region has a plan. */
size_t limits_judge(const options *o, const totals *sum, limit_result out[LIMIT_COUNT]);
/* DEPUTY_LIMIT_MISSED, saying which and by how much, if a limit is missed or has no figure. */
MUST_CHECK deputy_status limits_check(const session_snapshot *s);

#endif
