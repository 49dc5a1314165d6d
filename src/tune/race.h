/* Times plans against each other. */
#ifndef DEPUTY_TUNE_RACE_H
#define DEPUTY_TUNE_RACE_H

#include "tune/choices.h"
#include "tune/trials.h"

#define MAX_RACED (MAX_TARGETS + 8)

typedef struct race {
    plan *plans[MAX_RACED]; /* The first is the standby's. */
    uint32_t count;
    int64_t length_ns; /* After this long, only the least number of rounds is finished. */
    bool is_contest;   /* Only the winner matters, so losers leave early. */
    bool tries_ends;   /* Each plan is timed at the ends of a range too. */
    bool is_unpaired;  /* The standby is not run, and the times are taken as they come. */
    /* These are the results. */
    double noise[MAX_RACED]; /* The relative standard error of each plan's time. */
    /* With `tries_ends`, each plan's time at each end over its usual time; else NaN. */
    double end_ratios[MAX_RACED][END_COUNT];
    bool contended; /* The application's calls overlapped nearly every round. */
    bool was_never_quiet;
    uint32_t faulty; /* The plan that `fault` is about. */
    trial_fault fault;
} race;

/* Times the plans in interleaved rounds, and fills in their figures. These are on the scale of the
 * findings' standby_ns, which the first race sets. Plans that do not fit in memory together are
 * raced a few at a time. */
MUST_CHECK deputy_status race_run(trials *t, const choices *ch, race *r);

#endif
