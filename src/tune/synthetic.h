/* Inputs for when there are too few real ones. */
#ifndef DEPUTY_TUNE_SYNTHETIC_H
#define DEPUTY_TUNE_SYNTHETIC_H

#include "graph/graph.h"
#include "run/sample.h"

/* New inputs in the likeness of `like`. NULL when out of memory. */
sample *synthetic_sample(const graph *g, const sample *like, uint64_t seed);

#endif
