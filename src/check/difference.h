/* How far some values are from the standby's, as sums that can be pooled over inputs. */
#ifndef DEPUTY_CHECK_DIFFERENCE_H
#define DEPUTY_CHECK_DIFFERENCE_H

#include <deputy/types.h>

/* The ways to look at one part. Its error is the worst of them. */
typedef enum error_measure {
    MEASURE_WHOLE,
    MEASURE_CENTRED, /* Without each row's common offset. */
    MEASURE_QUIET,   /* The channels that are far smaller than the largest. */
    MEASURE_QUIETER, /* Those that are as far below again. */
    MEASURE_CHANGES, /* The share of choices, or of plain integers, that differ. */
    MEASURE_COUNT,
} error_measure;

/* Sums of squares. For MEASURE_CHANGES they are counts. */
typedef struct ratio {
    double error, scale;
} ratio;

/* For one input or for several, dequantised. A zeroed one is empty. */
typedef struct difference {
    ratio measures[MEASURE_COUNT];
    double products; /* Of each error and its reference value. */
    double max_abs;  /* Infinite if the two disagree on a shape, a NaN or an infinity. */
    /* The widest margin that a top class had and still lost, as a share of the top score. */
    double lost_margin;
    uint64_t elements;
    uint64_t rows, rows_agreeing; /* On their top class. A tie agrees. */
    /* The rows that rank classes, and those of them whose top class lost more than a near tie. */
    uint64_t rankings, upsets;
} difference;

void difference_add(difference *sum, const difference *d);

double difference_measure(const difference *d, error_measure which);
double difference_error(const difference *d);    /* The worst measure. */
double difference_relative(const difference *d); /* The plain relative L2 error. */
double difference_cosine(const difference *d);
double difference_top1(const difference *d); /* NaN if there were no rows to rank. */
/* The share of rankings without an upset, if so many are forgiven. It is 1 if there were none. */
double difference_clear_agreement(const difference *d, uint64_t forgiven);

#endif
