#include "rewrite/emit.h"

#include "format/onnx/onnx.h"

#include <string.h>

#define FIRST_OPSET_WITH_SLICE_INPUTS 10
#define FIRST_OPSET_WITH_PAD_INPUTS 11
#define FIRST_OPSET_WITH_CLIP_INPUTS 11
#define FIRST_OPSET_WITH_SUM_INPUTS 13
#define FIRST_OPSET_WITH_REDUCE_INPUTS 18

static deputy_shape broadcast(deputy_shape a, deputy_shape b)
{
    deputy_shape longer = a.rank >= b.rank ? a : b, shorter = a.rank >= b.rank ? b : a;
    for (int32_t i = 1; i <= shorter.rank; i++)
        if (longer.dims[longer.rank - i] == 1)
            longer.dims[longer.rank - i] = shorter.dims[shorter.rank - i];
    return longer;
}

int32_t emit_unary(rewriter *r, const char *op, int32_t x)
{
    return emit_op(r, op, TENSORS(x), rule_like(r, x, emit_shape(r, x)), NO_ATTRIBUTES);
}

int32_t emit_binary(rewriter *r, const char *op, int32_t a, int32_t b)
{
    return emit_binary_as(r, op, a, b, a);
}

int32_t emit_binary_as(rewriter *r, const char *op, int32_t a, int32_t b, int32_t like)
{
    int32_t y = rule_like(r, like, broadcast(emit_shape(r, a), emit_shape(r, b)));
    /* Some of TFLite's kernels read their options without asking whether there are any. */
    attribute_list plain = ATTRIBUTES(INT_ATTRIBUTE("fused_activation_function", 0));
    return emit_op(r, op, TENSORS(a, b), y, emit_is_onnx(r) ? NO_ATTRIBUTES : plain);
}

int32_t emit_cast(rewriter *r, int32_t x, int32_t y)
{
    if (emit_is_onnx(r))
        return rule_op(r, "Cast", TENSORS(x), y,
                       ATTRIBUTES(INT_ATTRIBUTE("to", onnx_element_type(rule_tensor(r, y)->type))));
    return rule_op(r, "CAST", TENSORS(x), y, NO_ATTRIBUTES);
}

int32_t emit_add(rewriter *r, int32_t a, int32_t b)
{
    return emit_binary(r, emit_is_onnx(r) ? "Add" : "ADD", a, b);
}

int32_t emit_sub(rewriter *r, int32_t a, int32_t b)
{
    return emit_binary(r, emit_is_onnx(r) ? "Sub" : "SUB", a, b);
}

int32_t emit_mul(rewriter *r, int32_t a, int32_t b)
{
    return emit_binary(r, emit_is_onnx(r) ? "Mul" : "MUL", a, b);
}

int32_t emit_sigmoid(rewriter *r, int32_t x)
{
    return emit_unary(r, emit_is_onnx(r) ? "Sigmoid" : "LOGISTIC", x);
}

int32_t emit_tanh(rewriter *r, int32_t x)
{
    return emit_unary(r, emit_is_onnx(r) ? "Tanh" : "TANH", x);
}

int32_t emit_clip(rewriter *r, int32_t x, float least, float most, int32_t like)
{
    int32_t y = rule_like(r, like, emit_shape(r, x));
    if (r->opset < FIRST_OPSET_WITH_CLIP_INPUTS)
        return emit_op(r, "Clip", TENSORS(x), y,
                       ATTRIBUTES(FLOAT_ATTRIBUTE("min", least), FLOAT_ATTRIBUTE("max", most)));
    deputy_type type = emit_is_quantized(r, x) ? DEPUTY_FLOAT32 : rule_tensor(r, x)->type;
    return emit_op(r, "Clip", TENSORS(x, rule_scalar(r, type, least), rule_scalar(r, type, most)),
                   y, NO_ATTRIBUTES);
}

int32_t emit_reshape(rewriter *r, int32_t x, deputy_shape shape)
{
    if (shape_equal(&rule_tensor(r, x)->shape, &shape))
        return x;
    return emit_op(r, emit_is_onnx(r) ? "Reshape" : "RESHAPE",
                   TENSORS(x, rule_indices(r, SHAPE(shape.rank), shape.dims)),
                   rule_like(r, x, shape), NO_ATTRIBUTES);
}

int32_t emit_transpose(rewriter *r, int32_t x, const int64_t *order)
{
    deputy_shape from = emit_shape(r, x), to = from;
    bool moves = false;
    for (int32_t i = 0; i < from.rank; i++) {
        to.dims[i] = from.dims[order[i]];
        moves |= order[i] != i;
    }
    if (!moves)
        return x;
    int32_t y = rule_like(r, x, to);
    if (emit_is_onnx(r))
        return emit_op(r, "Transpose", TENSORS(x), y,
                       ATTRIBUTES(INTS_ATTRIBUTE("perm", (size_t)to.rank, order)));
    return emit_op(r, "TRANSPOSE", TENSORS(x, rule_indices(r, SHAPE(to.rank), order)), y,
                   NO_ATTRIBUTES);
}

int32_t emit_slice(rewriter *r, int32_t x, int32_t axis, int64_t start, int64_t length)
{
    deputy_shape shape = emit_shape(r, x);
    if (length == shape.dims[axis])
        return x;
    shape.dims[axis] = length;
    int32_t y = rule_like(r, x, shape);
    int64_t end = start + length;
    if (emit_is_onnx(r) && r->opset < FIRST_OPSET_WITH_SLICE_INPUTS)
        return emit_op(r, "Slice", TENSORS(x), y,
                       ATTRIBUTES(INTS_ATTRIBUTE("starts", 1, &start),
                                  INTS_ATTRIBUTE("ends", 1, &end),
                                  INTS_ATTRIBUTE("axes", 1, &(int64_t){axis})));
    if (emit_is_onnx(r))
        return emit_op(r, "Slice",
                       TENSORS(x, RULE_LIST(r, start), RULE_LIST(r, end), RULE_LIST(r, axis)), y,
                       NO_ATTRIBUTES);
    int64_t starts[DEPUTY_MAX_RANK] = {0};
    starts[axis] = start;
    return emit_op(r, "SLICE",
                   TENSORS(x, rule_indices(r, SHAPE(shape.rank), starts),
                           rule_indices(r, SHAPE(shape.rank), shape.dims)),
                   y, NO_ATTRIBUTES);
}

int32_t emit_concat(rewriter *r, tensor_list parts, int32_t axis)
{
    if (parts.count == 1)
        return parts.items[0];
    deputy_shape shape = emit_shape(r, parts.items[0]);
    for (uint32_t i = 1; i < parts.count; i++)
        shape.dims[axis] += emit_shape(r, parts.items[i]).dims[axis];
    return emit_op(r, emit_is_onnx(r) ? "Concat" : "CONCATENATION", parts,
                   rule_like(r, parts.items[0], shape), ATTRIBUTES(INT_ATTRIBUTE("axis", axis)));
}

static int32_t grow(rewriter *r, int32_t x, const int64_t *before, const int64_t *after,
                    double value)
{
    deputy_tensor about = *rule_tensor(r, x);
    deputy_shape shape = about.shape;
    int64_t ends[2 * DEPUTY_MAX_RANK], pairs[2 * DEPUTY_MAX_RANK];
    for (int32_t i = 0; i < shape.rank; i++) {
        ends[i] = pairs[2 * i] = before[i] > 0 ? before[i] : 0;
        ends[shape.rank + i] = pairs[2 * i + 1] = after[i] > 0 ? after[i] : 0;
        shape.dims[i] += pairs[2 * i] + pairs[2 * i + 1];
    }
    if (shape_equal(&shape, &about.shape))
        return x;
    int32_t y = rule_like(r, x, shape);
    if (emit_is_onnx(r) && r->opset < FIRST_OPSET_WITH_PAD_INPUTS)
        return emit_op(r, "Pad", TENSORS(x), y,
                       ATTRIBUTES(INTS_ATTRIBUTE("pads", 2 * (size_t)shape.rank, ends),
                                  FLOAT_ATTRIBUTE("value", (float)value)));
    int32_t amounts = emit_is_onnx(r) ? rule_indices(r, SHAPE(2 * shape.rank), ends)
                                      : rule_indices(r, SHAPE(shape.rank, 2), pairs);
    if (value == 0)
        return emit_op(r, emit_is_onnx(r) ? "Pad" : "PAD", TENSORS(x, amounts), y, NO_ATTRIBUTES);
    int32_t filler = rule_constant(
        r, (deputy_tensor){.type = about.type, .quantization = about.quantization}, &value);
    return emit_op(r, emit_is_onnx(r) ? "Pad" : "PADV2", TENSORS(x, amounts, filler), y,
                   NO_ATTRIBUTES);
}

int32_t emit_pad(rewriter *r, int32_t x, const int64_t *before, const int64_t *after, double value)
{
    x = grow(r, x, before, after, value);
    deputy_shape shape = emit_shape(r, x);
    for (int32_t i = 0; i < shape.rank; i++) {
        int64_t start = before[i] < 0 ? -before[i] : 0;
        x = emit_slice(r, x, i, start, shape.dims[i] - start + (after[i] < 0 ? after[i] : 0));
    }
    return x;
}

deputy_shape emit_around(deputy_shape shape, int32_t axis)
{
    deputy_shape three = SHAPE(1, 1, 1);
    for (int32_t i = 0; i < shape.rank; i++)
        three.dims[i < axis ? 0 : i == axis ? 1 : 2] *= shape.dims[i];
    return three;
}

static void remove_axis(deputy_shape *view, int64_t *order, int64_t axis)
{
    int32_t kept = 0;
    for (int32_t i = 0; i < view->rank; i++)
        if (order[i] != axis)
            order[kept++] = order[i] - (order[i] > axis);
    for (int64_t i = axis; i < kept; i++)
        view->dims[i] = view->dims[i + 1];
    view->rank = kept;
}

/* Drops the axes of length 1, and merges those that stay neighbours. */
static void simplify(deputy_shape *view, int64_t *order)
{
    for (int32_t axis = view->rank; axis-- > 0;)
        if (view->dims[axis] == 1)
            remove_axis(view, order, axis);
    for (int32_t i = view->rank; i-- > 1;) {
        if (order[i] == order[i - 1] + 1) {
            view->dims[order[i - 1]] *= view->dims[order[i]];
            remove_axis(view, order, order[i]);
        }
    }
}

/* Moves the first axis that is out of its place into that place. */
static int32_t settle_one_axis(rewriter *r, int32_t x, deputy_shape *view, int64_t *order)
{
    int32_t place = order[0] == 0, moved = (int32_t)order[place];
    deputy_shape around = emit_around(*view, moved);
    int64_t settled = place ? view->dims[0] : 1;
    x = emit_reshape(r, x,
                     SHAPE(settled, around.dims[0] / settled, around.dims[1], around.dims[2]));
    memmove(view->dims + place + 1, view->dims + place, (size_t)(moved - place) * sizeof(int64_t));
    view->dims[place] = around.dims[1];
    for (int32_t i = place; i < view->rank; i++)
        order[i] = i == place ? place : order[i] + (order[i] < moved);
    return emit_transpose(r, x, (int64_t[]){0, 2, 1, 3});
}

int32_t emit_permute(rewriter *r, int32_t x, deputy_shape view, const int64_t *order,
                     deputy_shape to)
{
    int64_t left[DEPUTY_MAX_RANK] = {0};
    memcpy(left, order, (size_t)view.rank * sizeof *left);
    for (simplify(&view, left); view.rank > USUAL_RANK; simplify(&view, left))
        x = settle_one_axis(r, x, &view, left);
    if (view.rank > 1)
        x = emit_transpose(r, emit_reshape(r, x, view), left);
    return emit_reshape(r, x, to);
}

int32_t emit_subsample(rewriter *r, int32_t x, int32_t axis, int64_t step, int64_t count)
{
    deputy_shape shape = emit_shape(r, x), around = emit_around(shape, axis);
    if (step == 1 || count == 1)
        return emit_slice(r, x, axis, 0, count);
    int64_t before[DEPUTY_MAX_RANK] = {0}, after[DEPUTY_MAX_RANK] = {0};
    after[axis] = count * step - shape.dims[axis];
    x = emit_reshape(r, emit_pad(r, x, before, after, 0),
                     SHAPE(around.dims[0], count, step * around.dims[2]));
    shape.dims[axis] = count;
    return emit_reshape(r, emit_slice(r, x, 2, 0, around.dims[2]), shape);
}

int32_t emit_reduce(rewriter *r, deputy_op_kind kind, int32_t x, uint32_t axes, int32_t like)
{
    static const char *const ops[][2] = {[DEPUTY_OP_REDUCE_MEAN] = {"MEAN", "ReduceMean"},
                                         [DEPUTY_OP_REDUCE_SUM] = {"SUM", "ReduceSum"},
                                         [DEPUTY_OP_REDUCE_MAX] = {"REDUCE_MAX", "ReduceMax"},
                                         [DEPUTY_OP_REDUCE_MIN] = {"REDUCE_MIN", "ReduceMin"}};
    deputy_shape shape = emit_shape(r, x), list = SHAPE(0);
    int64_t listed[DEPUTY_MAX_RANK];
    for (int32_t i = 0; i < shape.rank; i++) {
        if (axes >> i & 1) {
            listed[list.dims[0]++] = i;
            shape.dims[i] = 1;
        }
    }
    const char *op = ops[kind][emit_is_onnx(r)];
    int32_t y = rule_like(r, like, shape);
    if (emit_is_onnx(r) &&
        r->opset < (kind == DEPUTY_OP_REDUCE_SUM ? FIRST_OPSET_WITH_SUM_INPUTS
                                                 : FIRST_OPSET_WITH_REDUCE_INPUTS))
        return emit_op(r, op, TENSORS(x), y,
                       ATTRIBUTES(INTS_ATTRIBUTE("axes", (size_t)list.dims[0], listed)));
    return emit_op(r, op, TENSORS(x, rule_indices(r, list, listed)), y,
                   ATTRIBUTES(INT_ATTRIBUTE(emit_is_onnx(r) ? "keepdims" : "keep_dims", 1)));
}
