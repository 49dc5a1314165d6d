/* A row lists an operation's inputs in their order, and says where each comes from. */
#ifndef DEPUTY_NEURAL_NNAPI_ARGUMENTS_H
#define DEPUTY_NEURAL_NNAPI_ARGUMENTS_H

#include "neural/lowering.h"
#include "neural/nnapi/operands.h"

typedef enum argument_kind {
    ARG_END,
    ARG_DATA,   /* Every input that is the node's data. */
    ARG_TENSOR, /* The node's input `index`. */
    ARG_WEIGHTS,
    ARG_BIAS,     /* The node's bias, or zeros. It follows the data and the weights. */
    ARG_CONSTANT, /* The node's input `index`, which must be a constant of int32. */
    ARG_NUMBER,   /* The one value of such a constant. */
    ARG_INT,      /* The attribute `name`, plus `index`. */
    ARG_BOOL,     /* Without a name, false. */
    ARG_FLOAT,
    ARG_ACTIVATION,
    ARG_PADDING,
    ARG_WINDOW_SIZE, /* These three are along the window's axis `index`. */
    ARG_STRIDE,
    ARG_DILATION,
    ARG_SLOPE, /* The attribute, as a tensor like the input. */
    ARG_GROUPS,
    ARG_MULTIPLIER, /* From the shapes, since converters have written wrong ones. */
    ARG_OUTPUT_DIM,
    ARG_OUTPUT_SHAPE,
} argument_kind;

typedef struct argument {
    argument_kind kind;
    int index;
    const char *name;
} argument;

typedef struct op_row {
    const char *op;
    int32_t code;
    op_types types;
    argument arguments[MAX_ARGUMENTS];
    const char *zeros[4];              /* Attributes that have no counterpart, and must be 0. */
    deputy_status (*add)(lowering *l); /* For an op that is not always the one operation. */
} op_row;

deputy_status arguments_add(lowering *l, const argument *list);
/* The row's one operation. */
deputy_status arguments_add_plain(lowering *l);

#endif
