/* deputy bench: bench.c runs the race, bench_figures.c works out and prints the figures. */
#ifndef DEPUTY_CLI_BENCH_H
#define DEPUTY_CLI_BENCH_H

#include "agreement.h"
#include "model.h"

#include <limits.h>

#define MAX_CONTENDERS 9 /* The host, the plan, and the most backends that can be named. */
#define MAX_ROUNDS 4096

enum { HOST_ALONE, THE_PLAN }; /* The first two contenders. Greedy plans follow. */

/* What child processes find out and leave for their parent, so it holds no pointers. */
typedef struct lineup {
    size_t count;
    struct entrant {
        char name[48];
        char spec[PATH_MAX]; /* A greedy plan's backend. */
        double first_answer_ms, peak_memory_mb;
    } entrants[MAX_CONTENDERS];
    deputy_status status;
    char message[MESSAGE_SIZE];
} lineup;

typedef struct contender {
    const struct entrant *entrant;
    model model;
    model_summary summary; /* Only a contender whose source is "measured" is timed. */
    agreement *agreements;
    double round_ms[MAX_ROUNDS]; /* Each round's median. */
    double *call_ms;
    size_t call_count;
} contender;

typedef struct race {
    contender contenders[MAX_CONTENDERS];
    size_t count, rounds, samples;
} race;

double bench_median(double *values, size_t count); /* It sorts the values. */
/* Prints the figures of docs/command-line.md. */
MUST_CHECK deputy_status bench_print(race *r, bool as_json);

#endif
