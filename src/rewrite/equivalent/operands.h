/* What op_info leaves out: the operands that say how an op rearranges its data. */
#ifndef DEPUTY_REWRITE_EQUIVALENT_OPERANDS_H
#define DEPUTY_REWRITE_EQUIVALENT_OPERANDS_H

#include "rewrite/emit.h"

#define OPERAND_LIST_ROOM (2 * DEPUTY_MAX_RANK)

typedef struct operand_list {
    int32_t count; /* 0 if it is left out, and -1 if it is computed or too long. */
    int64_t items[OPERAND_LIST_ROOM];
} operand_list;

/* The node's attribute of this name, or else its input i. */
operand_list operand_integers(rewriter *r, const char *attribute, int32_t i);
/* An axis of the tensor `t`, which counts from the end if it is negative; or DEPUTY_NO_AXIS. */
int32_t operand_axis(const rewriter *r, int32_t t, int64_t axis);

/* Whether the node is one of its format's own, and has fixed shapes with no empty tensor. */
bool operand_is_plain(const rewriter *r);

/* These give false unless the node is such an op, with constant operands. */

typedef struct operand_padding {
    int64_t before[DEPUTY_MAX_RANK], after[DEPUTY_MAX_RANK];
    enum { PAD_CONSTANT, PAD_REFLECT, PAD_SYMMETRIC, PAD_EDGE, PAD_WRAP } mode;
    double value;
} operand_padding;

bool operand_read_padding(rewriter *r, operand_padding *out);

/* For each axis of the data. Steps are positive. */
typedef struct operand_ranges {
    int64_t start[DEPUTY_MAX_RANK], step[DEPUTY_MAX_RANK], count[DEPUTY_MAX_RANK];
} operand_ranges;

bool operand_read_slice(rewriter *r, operand_ranges *out);

/* For a ReLU or a clip. A bound that it lacks is infinite. */
bool operand_read_clamp(rewriter *r, double *least, double *most);

#endif
