/* Random numbers that are the same on every machine. */
#ifndef DEPUTY_BASE_RANDOM_H
#define DEPUTY_BASE_RANDOM_H

#include <stdint.h>

/* Gives the next number of the sequence that `state` seeds. */
uint64_t random_next(uint64_t *state);
/* The same, as a number that is at least 0 and below 1. */
double random_unit(uint64_t *state);

#endif
