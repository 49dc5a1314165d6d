/* How far each part may be off. docs/accuracy.md has the reasons for the figures. */
#ifndef DEPUTY_CHECK_TOLERANCE_H
#define DEPUTY_CHECK_TOLERANCE_H

#include "check/arithmetic.h"
#include "check/difference.h"
#include "check/parts.h"

#include <math.h>

#define MOST_BUDGET 0.35 /* Unless `max_error` asks for more. */
#define SINGLE_OVER_POOLED 3
#define BLIND_FLOOR 0.1 /* Over such a floor, outputs cannot tell right from wrong. */

/* How far the host's other kernels are from the standby. NaN where that is not known. */
typedef struct noise_floor {
    double pooled, upper; /* The estimate, and its upper confidence bound. */
    double worst;         /* On one input. */
} noise_floor;

#define NO_NOISE_FLOOR ((noise_floor){NAN, NAN, NAN})

/* What samples have shown about a part. This is what is stored, and never a budget. */
typedef struct part_evidence {
    noise_floor floor;
    double usual_norm; /* On the middle sample. */
} part_evidence;

typedef struct tolerance_terms {
    arithmetic arithmetic; /* What feeds the part under the plan. */
    bool is_state;         /* It comes back as an input, so its error accumulates. */
    bool has_own_noise;    /* The model rounds that state at each step, as the plan does. */
    bool skips_rounding;   /* The floor shows how roundings differ, so it excuses nothing here. */
    double max_error, min_cosine; /* Or NaN. */
    bool has_own_agreement;       /* The user has set a limit on top classes. */
    double share;                 /* The region's part of the model's budget, from 0 to 1. */
} tolerance_terms;

typedef struct tolerance {
    part_kind kind;
    tolerance_terms terms;
    part_evidence evidence;
    double base;   /* What the arithmetic alone allows. */
    double pooled; /* The budget, on the inputs that the floor was taken on. */
    double later;  /* The budget on other inputs, which allows for the doubt about the floor. */
    double noise;  /* On one input, the host's own kernels are seen to differ by about this. */
    double single; /* One input's error beyond this is no accident of rounding. */
    double least_norm;
    double least_agreement; /* On top classes, near ties aside. It is 0 if there is no limit. */
} tolerance;

double tolerance_base(arithmetic of); /* What it allows real numbers, with no evidence. */
tolerance tolerance_make(const output_part *p, tolerance_terms terms, part_evidence evidence);

/* The difference without the few changed choices that near ties explain. */
difference tolerance_forgive(const tolerance *t, const difference *d);
/* One input's error, to hold against `single`. An output of nearly nothing is all noise, so it
 * counts against a least norm. A lost top class counts by its margin. */
double tolerance_single_error(const tolerance *t, const difference *d);
/* One input's error, to decide whether this answer may be given. It forgives less. */
double tolerance_answer_error(const tolerance *t, const difference *d);

#endif
