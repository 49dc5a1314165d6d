/* What a format's table says of an op, and how a format completes that for one node. */
#ifndef DEPUTY_FORMAT_OP_TABLE_H
#define DEPUTY_FORMAT_OP_TABLE_H

#include <deputy/backend.h>

#define OP_ALL_INPUTS INT16_MAX
#define OP_ALL_AXES UINT32_MAX
#define OP_INPUT(i) (1U << (i))
#define OP_INPUTS(first, last) (OP_INPUT((last) + 1) - OP_INPUT(first))

/* As in deputy_op_info. A count of OP_ALL_INPUTS takes the data up to the node's last input. */
typedef struct op_roles {
    int16_t data, data_count, data_step, weights, bias, indices;
} op_roles;

typedef struct op_meaning {
    deputy_op_kind kind;
    uint32_t traits;       /* Those beyond the traits of its kind. */
    const op_roles *roles; /* NULL if they are the usual ones for its kind. */
    uint32_t shape_inputs; /* As in deputy_node. */
} op_meaning;

typedef struct op_table {
    /* Gives NULL for an op that the table lacks. */
    const op_meaning *(*find)(const deputy_node *node);
    /* Reads what differs from node to node: the window, the activation and the axes. `info` arrives
     * with its kind, traits and roles, and with the channels on the last axes. */
    void (*read)(const deputy_graph *view, const deputy_node *node, deputy_op_info *info);
    /* The deputy_node_flags that only this format's ops have. It may be NULL. */
    uint32_t (*flags)(const deputy_node *node, const deputy_op_info *info);
} op_table;

extern const op_table tflite_op_table;
extern const op_table onnx_op_table;

/* These help `read`. A mask of axes is OP_ALL_AXES if an axis does not exist or is not known. */

/* The mask with one axis, which counts from the end if it is negative. */
uint32_t op_axis_mask(int32_t rank, int64_t axis);
/* The mask of that axis and of all those after it. */
uint32_t op_axes_from(int32_t rank, int64_t axis);
/* The mask of the axes that a constant lists. */
uint32_t op_listed_axes(int32_t rank, const deputy_tensor *list);
/* The axes that a convolution or a pool mixes, once its window and channels are read. */
uint32_t op_window_axes(const deputy_op_info *info);
/* Fits a model's number into a window, where a negative one counts as 0. */
int32_t op_window_number(int64_t value);

#endif
