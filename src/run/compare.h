/* How far one tensor is from the standby's, and how far it may be. */
#ifndef DEPUTY_RUN_COMPARE_H
#define DEPUTY_RUN_COMPARE_H

#include "graph/tensor.h"

/* Sums over one input or over several, dequantised. A zeroed one is empty. */
typedef struct difference {
    double error_squares, reference_squares, value_squares, products;
    double max_abs; /* Infinite if the two disagree on a NaN or an infinity. */
    uint64_t elements, elements_differing;
    uint64_t rows, rows_agreeing; /* On the largest value along the last axis. */
} difference;

difference difference_between(const deputy_tensor *tensor, const void *value,
                              const void *reference);
void difference_add(difference *sum, const difference *d);

double difference_relative(const difference *d); /* The relative L2 error. */
double difference_cosine(const difference *d);
double difference_top1(const difference *d); /* NaN if the tensor has no rows to rank. */

typedef struct budget {
    /* A choice, such as an ArgMax: its error is the share of elements that differ. Otherwise the
     * error is relative L2. */
    bool discrete;
    double pooled; /* For the error over 8 or more inputs. */
    double single; /* One input's error beyond this is no accident of rounding. */
    /* One input's error is relative to at least this norm, since an output of nearly nothing is all
     * noise. */
    double least_norm;
    double rounding; /* If no element is further off than this, there is no error. */
} budget;

double budget_error(const budget *b, const difference *d);
double budget_single_error(const budget *b, const difference *d);

#endif
