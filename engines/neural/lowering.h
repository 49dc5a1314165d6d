/* One node on its way into a model. Each family of APIs has a table with a row for each op. */
#ifndef DEPUTY_NEURAL_LOWERING_H
#define DEPUTY_NEURAL_LOWERING_H

#include "neural/builder.h"

#define MAX_ARGUMENTS 12
#define MAX_OPERANDS 64 /* On either side of an operation. */

typedef enum op_types { ANY, FLOAT_ONLY } op_types;

typedef struct lowering {
    nn_builder *b;
    const deputy_node *node;
    deputy_op_info info;
    const struct op_row *row;                     /* The family defines it. */
    const deputy_tensor *data, *weights, *result; /* `weights` may be NULL. */
    uint32_t inputs[MAX_OPERANDS + MAX_ARGUMENTS];
    uint32_t input_count;
} lowering;

/* Refuses a node that no API could take, or that has no row. */
deputy_status lowering_open(nn_builder *b, const deputy_node *node, const struct op_row *row,
                            lowering *out);
/* Refuses unless these attributes, which have no counterpart, are 0. The list ends with NULL. */
deputy_status lowering_require_zeros(const lowering *l, const char *const *names);

const deputy_tensor *lowering_input(const lowering *l, int i);  /* Or NULL. */
double lowering_attribute(const lowering *l, const char *name); /* Or 0. */
int64_t lowering_channels(const deputy_tensor *t);

/* Refuses unless the input is a constant of int32. */
deputy_status lowering_constant(const lowering *l, int i, const deputy_tensor **out);
/* The node's bias or zeros, as float32 or int32, with no quantisation. */
deputy_status lowering_bias(const lowering *l, deputy_tensor *out);
/* A new operand like `like`, but of this shape and with no value. */
deputy_status lowering_temporary(const lowering *l, const deputy_tensor *like, deputy_shape shape,
                                 uint32_t *out);

#endif
