/* Changes to a tensor's values: a mode's rounding, and faults. */
#ifndef DEPUTY_SIM_VALUES_H
#define DEPUTY_SIM_VALUES_H

#include "faults.h"

bool values_are_rounded(const deputy_tensor *t, deputy_precision precision);
void values_round(const deputy_tensor *t, deputy_precision precision, void *data);

/* Commits a fault from FAULT_ZERO on, to tensor `t`, which `producer` (or NULL) wrote. The result
 * depends only on the values and on the producer's index. */
void values_spoil(const deputy_core *core, const fault *f, const deputy_graph *g,
                  const deputy_node *producer, const deputy_tensor *t, void *data);

#endif
