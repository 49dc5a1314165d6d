/* One case on one target, against cpu. */
#ifndef DEPUTY_PROBE_CASE_RUN_H
#define DEPUTY_PROBE_CASE_RUN_H

#include "probe/cases.h"
#include "probe/subject.h"
#include "probe/test_model.h"

typedef enum case_outcome {
    CASE_RIGHT,
    CASE_COMPILED, /* The backend only compiles, and runs nothing. */
    CASE_REFUSED,
    CASE_IMPRECISE, /* As the target's declared precision has to be, for these values. */
    CASE_SKIPPED,   /* cpu cannot run it. */
    /* The rest are faults. */
    CASE_WRONG,
    CASE_FAILED,
    CASE_CRASHED,
    CASE_HUNG,
    CASE_OUTCOME_COUNT,
} case_outcome;

extern const char *const case_outcome_names[CASE_OUTCOME_COUNT];

static inline bool case_is_fault(case_outcome outcome)
{
    return outcome >= CASE_WRONG;
}

typedef struct case_result {
    case_outcome outcome;
    double error, allowed; /* These describe the output nearest to its limit, or are NaN. */
    uint32_t features;     /* The optional slots that were called and passed. */
    char text[400];
} case_result;

typedef struct case_run {
    const subject *subject;
    const probe_case *the_case;
    test_model model;
    /* Copies of the model's memory after a run on each of cpu's kernel sets. */
    char *references[2];
} case_run;

/* Close it in any case. */
MUST_CHECK deputy_status case_run_open(const subject *s, const probe_case *c, case_run *out);
void case_run_close(case_run *e);

/* With `thorough`, a case that is right goes on to every optional slot that is announced. */
case_result case_run_on_target(case_run *e, uint32_t mode, bool thorough);

#endif
