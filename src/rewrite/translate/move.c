/* Ops that reshape, reorder, repeat or look up. */
#include "rewrite/translate/ops.h"

#include <string.h>

#define FIRST_BROADCAST_VERSION 2 /* LiteRT has no version 1 of BROADCAST_TO. */

static bool reshape(rewriter *r)
{
    deputy_shape from = emit_shape(r, r->x), to = emit_shape(r, r->y);
    axis_order order = translate_stored_order(r, r->x);
    if (shape_equal(&from, &to))
        return translate_give_stored(r, r->y, translate_take_stored(r, r->x, order), order);
    if (!translate_keeps_order(r, r->x, order))
        order = translate_plain(from.rank);
    return translate_give_stored(r, r->y, translate_take_stored(r, r->x, order),
                                 translate_plain(to.rank));
}

/* Nothing moves: the result is the same form, with other names for its axes. */
static bool transpose(rewriter *r)
{
    int32_t rank = translate_rank(r, r->x);
    int64_t steps[2 * DEPUTY_MAX_RANK];
    axis_order named = {rank, {0}};
    if (emit_is_onnx(r) && translate_list(r, rule_input(r->node, 1), steps) != rank)
        return translate_refuse(r, "its order is not constant");
    for (int32_t i = 0; i < rank; i++)
        named.axes[i] = translate_axis(
            emit_is_onnx(r) ? steps[i] : node_item(r->node, "perm", (size_t)i, rank - 1 - i), rank);
    axis_order order = translate_stored_order(r, r->x);
    int32_t x = translate_take_stored(r, r->x, order);
    for (int32_t i = 0; i < order.rank; i++)
        if (order.axes[i] != NEW_AXIS)
            order.axes[i] = translate_position(named, order.axes[i]);
    return translate_give_stored(r, r->y, x, order);
}

static int32_t take_plain(rewriter *r, int32_t old)
{
    return translate_take(r, old, translate_plain(translate_rank(r, old)));
}

/* ONNX counts a negative index from the back, and TFLite refuses one. */
static int32_t take_indices(rewriter *r, int64_t length)
{
    int32_t old = rule_input(r->node, r->info.indices);
    double *values = emit_is_onnx(r) ? NULL : translate_values(r, old);
    deputy_tensor like = {.type = DEPUTY_INT32, .shape = emit_shape(r, old)};
    for (size_t i = 0; values && i < tensor_value_count(&like); i++)
        values[i] += values[i] < 0 ? (double)length : 0;
    if (values || emit_is_onnx(r))
        return values ? rule_constant(r, like, values) : take_plain(r, old);
    int32_t indices = take_plain(r, old);
    return emit_binary(r, "FLOOR_MOD", indices,
                       rule_scalar(r, rule_tensor(r, indices)->type, (double)length));
}

/* A quantised table is looked up as it is, since it may be far larger than the result. */
static bool gather(rewriter *r)
{
    if (node_int(r->node, "batch_dims", 0))
        return translate_refuse(r, "it has batch dimensions");
    int32_t rank = translate_rank(r, r->x),
            x = translate_take_stored(r, r->x, translate_plain(rank));
    x = rule_tensor(r, x)->quantization.count > 1 ? take_plain(r, r->x) : x;
    int32_t y = rule_like(r, x, emit_shape(r, r->y));
    if (r->info.kind == DEPUTY_OP_GATHER) {
        int32_t axis = translate_axis(node_int(r->node, "axis", 0), rank);
        int32_t indices = take_indices(r, emit_shape(r, x).dims[axis]);
        rule_op(r, emit_is_onnx(r) ? "Gather" : "GATHER", TENSORS(x, indices), y,
                ATTRIBUTES(INT_ATTRIBUTE("axis", axis)));
    } else {
        int32_t indices = translate_cast(r, take_plain(r, rule_input(r->node, 1)), DEPUTY_INT64);
        rule_op(r, "GatherND", TENSORS(x, indices), y, NO_ATTRIBUTES);
    }
    return translate_give_stored(r, r->y, y, translate_plain(translate_rank(r, r->y)));
}

/* `x` has the rank of `shape`, or is one value. */
static int32_t emit_repeated(rewriter *r, int32_t x, deputy_shape shape, bool broadcasts)
{
    deputy_shape list = shape;
    if (tensor_value_count(rule_tensor(r, x)) == shape_elements(&shape))
        return x;
    for (int32_t i = 0; i < shape.rank && !broadcasts; i++)
        list.dims[i] /= emit_shape(r, x).dims[i];
    const char *op = emit_is_onnx(r) ? broadcasts ? "Expand" : "Tile"
                     : broadcasts    ? "BROADCAST_TO"
                                     : "TILE";
    deputy_node like = {.op = op, .name = r->node->name, .index = r->node->index};
    like.version = broadcasts && !emit_is_onnx(r) ? FIRST_BROADCAST_VERSION : r->opset;
    return rule_op_like(r, &like, TENSORS(x, rule_indices(r, SHAPE(list.rank), list.dims)),
                        rule_like(r, x, shape), NO_ATTRIBUTES);
}

static bool repeat(rewriter *r, bool broadcasts)
{
    int32_t rank = translate_rank(r, r->y);
    axis_order order = translate_order(r, rank);
    int32_t x = translate_take_broadcast(r, r->x, order, rank);
    return translate_give(r, r->y, emit_repeated(r, x, translate_shape(r, r->y, order), broadcasts),
                          order);
}

static bool fill(rewriter *r, int32_t value)
{
    axis_order order = translate_plain(translate_rank(r, r->y));
    return translate_give(r, r->y, emit_repeated(r, value, emit_shape(r, r->y), true), order);
}

static bool shuffle_pixels(rewriter *r)
{
    bool to_space = r->info.kind == DEPUTY_OP_DEPTH_TO_SPACE, to_onnx = emit_is_onnx(r);
    int64_t block = node_int(r->node, to_onnx ? "block_size" : "blocksize", 1);
    axis_order order = translate_image_order(r, 4);
    int32_t x = translate_take(r, r->x, order);
    deputy_shape shape = emit_shape(r, x);
    /* In this mode the channel comes before the place in the block, and in TFLite after it. */
    if (strcmp(node_text(r->node, "mode", ""), "CRD") == 0 && shape.dims[3] > block * block)
        x = emit_permute(r, x,
                         SHAPE(shape.dims[0] * shape.dims[1] * shape.dims[2],
                               shape.dims[3] / block / block, block * block),
                         (int64_t[]){0, 2, 1}, shape);
    const char *op = to_onnx    ? to_space ? "DepthToSpace" : "SpaceToDepth"
                     : to_space ? "DEPTH_TO_SPACE"
                                : "SPACE_TO_DEPTH";
    int32_t y = rule_op(r, op, TENSORS(x), rule_like(r, x, translate_shape(r, r->y, order)),
                        ATTRIBUTES(INT_ATTRIBUTE(to_onnx ? "blocksize" : "block_size", block)));
    return translate_give(r, r->y, y, order);
}

bool translate_move(rewriter *r)
{
    switch (r->info.kind) {
    case DEPUTY_OP_RESHAPE:
        return reshape(r);
    case DEPUTY_OP_TRANSPOSE:
        return transpose(r);
    case DEPUTY_OP_GATHER:
        return gather(r);
    case DEPUTY_OP_DEPTH_TO_SPACE:
    case DEPUTY_OP_SPACE_TO_DEPTH:
        return shuffle_pixels(r);
    default:
        break;
    }
    if (translate_is(r, "GATHER_ND", NULL))
        return gather(r);
    if (translate_is(r, NULL, "Dropout") && rule_input(r->node, 2) == DEPUTY_NO_TENSOR)
        return reshape(r);
    if (translate_is(r, "FILL", NULL))
        return fill(r, take_plain(r, rule_input(r->node, 1)));
    if (translate_is(r, "ZEROS_LIKE", NULL))
        return fill(r, rule_scalar(r, rule_tensor(r, take_plain(r, r->x))->type, 0));
    bool broadcasts = translate_is(r, "BROADCAST_TO", "Expand");
    return (broadcasts || translate_is(r, "TILE", "Tile")) && repeat(r, broadcasts);
}
