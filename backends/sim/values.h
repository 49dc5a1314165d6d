/* Changes to a tensor's values: a mode's rounding, and faults. */
#ifndef DEPUTY_SIM_VALUES_H
#define DEPUTY_SIM_VALUES_H

#include "faults.h"

bool values_are_rounded(const deputy_tensor *t, deputy_precision precision);
void values_round(const deputy_tensor *t, deputy_precision precision, void *data);

/* Commits a fault from FAULT_ZERO to FAULT_NOISE, on tensor `t`, which `producer` (or NULL) wrote.
 * The result depends only on the values and on the producer's index. */
void values_spoil(const deputy_core *core, const fault *f, const deputy_graph *g,
                  const deputy_node *producer, const deputy_tensor *t, void *data);

/* Changes a copy of a node's input as the fault would read it. `seed` tells the inputs apart. */
void values_misread(const fault *f, const deputy_tensor *t, uint64_t seed, void *data);
/* Where an integer sum, difference or product has wrapped around, saturates it instead. */
void values_unwrap(deputy_op_kind kind, const deputy_tensor *const operands[2],
                   const void *const operand_data[2], const deputy_tensor *t, void *data);

#endif
