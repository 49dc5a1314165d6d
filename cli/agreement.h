/* How far one model's outputs are from another's, pooled over the samples. */
#ifndef DEPUTY_CLI_AGREEMENT_H
#define DEPUTY_CLI_AGREEMENT_H

#include "model.h"

/* Each output has one. Zero it first. */
typedef struct agreement {
    deputy_difference difference;
    size_t places, same_class; /* A place is a sample, or in a map a pixel. */
} agreement;

/* Adds the two models' latest answers to `each_output`. */
MUST_CHECK deputy_status agreement_add(agreement *each_output, const model *got,
                                       const model *wanted);
double agreement_top1(const agreement *a); /* NaN unless the output holds classes. */

#endif
