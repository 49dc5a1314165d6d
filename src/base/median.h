/* The middle of some numbers. */
#ifndef DEPUTY_BASE_MEDIAN_H
#define DEPUTY_BASE_MEDIAN_H

#include <stdint.h>

/* Sorts the values, of which there must be at least one. */
double median_of(double *values, uint32_t count);

#endif
