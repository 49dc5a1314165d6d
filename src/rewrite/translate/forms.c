#include "rewrite/translate/forms.h"

#include "format/onnx/onnx.h"
#include "format/tflite/ops.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct form {
    int32_t tensor;
    axis_order order;
    struct form *next;
} form;

static translation *state_of(const rewriter *r)
{
    return r->context;
}

bool translate_refuse(rewriter *r, const char *reason)
{
    if (!state_of(r)->refusal)
        state_of(r)->refusal = reason;
    return false;
}

/* ---- Orders --------------------------------------------------------------------------------- */

axis_order translate_plain(int32_t rank)
{
    axis_order order = {rank, {0}};
    for (int32_t i = 0; i < rank; i++)
        order.axes[i] = i;
    return order;
}

axis_order translate_image_order(const rewriter *r, int32_t rank)
{
    if (emit_is_onnx(r))
        return ORDER(0, 3, 1, 2);
    return rank == 3 ? ORDER(0, NEW_AXIS, 2, 1) : ORDER(0, 2, 3, 1);
}

static bool same_order(axis_order a, axis_order b)
{
    return a.rank == b.rank && memcmp(a.axes, b.axes, (size_t)a.rank * sizeof *a.axes) == 0;
}

axis_order translate_order(rewriter *r, int32_t rank)
{
    axis_order plain = translate_plain(rank);
    for (int32_t i = 0; i < r->info.data_count; i++) {
        int32_t old = rule_input(r->node, r->info.data + i * r->info.data_step);
        const form *f = old == DEPUTY_NO_TENSOR ? NULL : state_of(r)->forms[old];
        if (f && emit_shape(r, old).rank == rank && !rule_tensor(r, f->tensor)->data &&
            !same_order(f->order, plain))
            return f->order;
    }
    /* That puts the transposition at the slice's edge, where a device need not do it. */
    bool is_image = rank == 4 || (rank == 3 && !emit_is_onnx(r));
    return is_image && state_of(r)->feeds_a_window[r->y] ? translate_image_order(r, rank) : plain;
}

int32_t translate_position(axis_order order, int64_t axis)
{
    int32_t i = 0;
    while (i + 1 < order.rank && order.axes[i] != axis)
        i++;
    return i;
}

uint32_t translate_positions(axis_order order, uint32_t axes)
{
    uint32_t positions = 0;
    for (int32_t i = 0; i < order.rank; i++)
        positions |= order.axes[i] != NEW_AXIS && axes >> order.axes[i] & 1 ? 1U << i : 0;
    return positions;
}

axis_order translate_without(axis_order order, uint32_t axes)
{
    for (int64_t *axis = order.axes; axis < order.axes + order.rank; axis++)
        if (*axis != NEW_AXIS)
            *axis = axes >> *axis & 1 ? NEW_AXIS
                                      : *axis - __builtin_popcount(axes & ((1U << *axis) - 1));
    return order;
}

deputy_shape translate_shape(const rewriter *r, int32_t old, axis_order order)
{
    deputy_shape shape = {order.rank, {0}};
    for (int32_t i = 0; i < order.rank; i++)
        shape.dims[i] = order.axes[i] == NEW_AXIS ? 1 : emit_shape(r, old).dims[order.axes[i]];
    return shape;
}

/* ---- Conversions ---------------------------------------------------------------------------- */

int32_t translate_cast(rewriter *r, int32_t t, deputy_type type)
{
    return rule_tensor(r, t)->type == type ? t : emit_cast(r, t, rule_retyped(r, t, type));
}

/* ONNX's conversions take the scales of `stored` as operands. */
static int32_t convert_in_onnx(rewriter *r, bool quantizes, int32_t x, int32_t y)
{
    deputy_tensor stored = *rule_tensor(r, quantizes ? y : x);
    const deputy_quantization *q = &stored.quantization;
    deputy_shape shape = q->count == 1 ? SCALAR : SHAPE(q->count);
    double *zero_points = POOL_NEW(&r->scratch, double, q->count);
    for (uint32_t i = 0; zero_points && i < q->count; i++)
        zero_points[i] = q->zero_points[i];
    int32_t scale = rule_add_tensor(
        r, (deputy_tensor){.type = DEPUTY_FLOAT32, .shape = shape, .data = q->scales});
    int32_t zero_point =
        rule_constant(r, (deputy_tensor){.type = stored.type, .shape = shape}, zero_points);
    const char *op = quantizes ? "com.microsoft:QuantizeLinear" : "com.microsoft:DequantizeLinear";
    return rule_op(r, stored.type == DEPUTY_INT16 ? op : strchr(op, ':') + 1,
                   TENSORS(x, scale, zero_point), y,
                   q->count == 1 ? NO_ATTRIBUTES : ATTRIBUTES(INT_ATTRIBUTE("axis", q->axis)));
}

static int32_t dequantize(rewriter *r, int32_t t)
{
    if (!tensor_is_quantized(rule_tensor(r, t)))
        return t;
    int32_t y = rule_retyped(r, t, DEPUTY_FLOAT32);
    return emit_is_onnx(r) ? convert_in_onnx(r, false, t, y)
                           : rule_op(r, "DEQUANTIZE", TENSORS(t), y, NO_ATTRIBUTES);
}

/* The type and quantisation that an old tensor has inside the new graph. TFLite's kernels with a
 * scale for each channel take only signed data. */
static deputy_tensor stored_like(rewriter *r, int32_t old, deputy_shape shape)
{
    const deputy_tensor *was = rule_tensor(r, old);
    deputy_tensor like = {.type = was->type, .shape = shape, .quantization = was->quantization};
    int32_t *zero_point = POOL_NEW(&r->scratch, int32_t, 1);
    if (zero_point && !emit_is_onnx(r) && like.type == DEPUTY_UINT8 &&
        like.quantization.count == 1) {
        *zero_point = like.quantization.zero_points[0] + INT8_MIN;
        like.type = DEPUTY_INT8;
        like.quantization.zero_points = zero_point;
    }
    return like;
}

static int32_t quantize(rewriter *r, int32_t t, deputy_tensor like)
{
    if (rule_tensor(r, t)->data)
        return rule_constant(r, like, rule_values(r, t));
    int32_t y = rule_add_tensor(r, like);
    if (like.quantization.count > 1)
        translate_refuse(r, "it has a scale for each channel of a tensor that is not a constant");
    return emit_is_onnx(r) ? convert_in_onnx(r, true, t, y)
                           : rule_op(r, "QUANTIZE", TENSORS(t), y, NO_ATTRIBUTES);
}

int32_t translate_clip(rewriter *r, int32_t t, double least, double most)
{
    deputy_type type = rule_tensor(r, t)->type;
    bool is_real = type == DEPUTY_FLOAT32;
    if (is_real && least == 0 && isinf(most))
        return emit_unary(r, emit_is_onnx(r) ? "Relu" : "RELU", t);
    if (emit_is_onnx(r))
        return rule_op(r, "Clip",
                       TENSORS(t, rule_scalar(r, type, least), rule_scalar(r, type, most)),
                       rule_like(r, t, emit_shape(r, t)), NO_ATTRIBUTES);
    if (is_real && least == 0 && most == 6)
        return emit_unary(r, "RELU6", t);
    if (is_real && least == -1 && most == 1)
        return emit_unary(r, "RELU_N1_TO_1", t);
    t = isinf(least) ? t : emit_binary(r, "MAXIMUM", t, rule_scalar(r, type, least));
    return isinf(most) ? t : emit_binary(r, "MINIMUM", t, rule_scalar(r, type, most));
}

static int32_t activate(rewriter *r, int32_t t)
{
    switch (r->info.activation) {
    case DEPUTY_ACTIVATION_NONE:
        return t;
    case DEPUTY_ACTIVATION_RELU:
        return translate_clip(r, t, 0, INFINITY);
    case DEPUTY_ACTIVATION_RELU_N1_TO_1:
        return translate_clip(r, t, -1, 1);
    case DEPUTY_ACTIVATION_RELU6:
        return translate_clip(r, t, 0, 6);
    default: /* TFLite's kernels ignore a fused tanh, and ONNX Runtime's apply it. */
        translate_refuse(r, "its fused activation has no translation");
        return t;
    }
}

/* ---- Rearranging ---------------------------------------------------------------------------- */

static int32_t as_float_constant(rewriter *r, int32_t t)
{
    deputy_tensor wide = {.type = DEPUTY_FLOAT32, .shape = emit_shape(r, t)};
    return rule_constant(r, wide, rule_values(r, t));
}

/* `steps` is NULL for a reshape alone. In ONNX, a device knows the scale of the integers that an op
 * moves only from conversions around that op. */
static int32_t emit_move(rewriter *r, int32_t t, const int64_t *steps, deputy_shape shape)
{
    deputy_tensor was = *rule_tensor(r, t);
    if (!steps && shape_equal(&was.shape, &shape))
        return t;
    bool converts = emit_is_onnx(r) && was.quantization.count == 1;
    t = converts ? dequantize(r, t) : t;
    t = steps ? emit_transpose(r, t, steps) : emit_reshape(r, t, shape);
    deputy_tensor like = {
        .type = was.type, .shape = emit_shape(r, t), .quantization = was.quantization};
    return emit_move(r, converts ? quantize(r, t, like) : t, NULL, shape);
}

int32_t translate_reshape(rewriter *r, int32_t t, deputy_shape shape)
{
    if (shape_equal(&rule_tensor(r, t)->shape, &shape) || !rule_tensor(r, t)->data)
        return emit_move(r, t, NULL, shape);
    deputy_tensor constant =
        *rule_tensor(r, rule_tensor(r, t)->quantization.count > 1 ? as_float_constant(r, t) : t);
    constant.shape = shape;
    return rule_add_tensor(r, constant);
}

static int32_t rearrange_constant(rewriter *r, const form *from, const int64_t *steps,
                                  axis_order to, deputy_shape shape)
{
    deputy_tensor constant = *rule_tensor(r, from->tensor);
    void *data = malloc(constant.bytes + 1);
    r->scratch.failed |= !data;
    if (data)
        tensor_transpose(&constant, constant.data, steps, data);
    if (constant.quantization.count > 1)
        constant.quantization.axis =
            translate_position(to, from->order.axes[constant.quantization.axis]);
    constant.shape = shape;
    constant.data = data;
    int32_t t = rule_add_tensor(r, constant);
    free(data);
    return t;
}

/* Axes of length 1 are never moved, so a reshape often does. */
static int32_t rearrange(rewriter *r, int32_t old, const form *from, axis_order to)
{
    if (same_order(from->order, to))
        return from->tensor;
    deputy_shape had = emit_shape(r, from->tensor), wanted = translate_shape(r, old, to);
    int64_t steps[DEPUTY_MAX_RANK] = {0};
    int32_t count = 0, spare = 0, last = -1, spares = had.rank;
    bool moves = false;
    for (int32_t i = 0; i < to.rank; i++)
        spares -= wanted.dims[i] != 1;
    for (int32_t i = 0; count < had.rank; i++) {
        if (i < to.rank && wanted.dims[i] != 1) {
            int32_t position = translate_position(from->order, to.axes[i]);
            moves |= position < last;
            steps[count++] = last = position;
        } else if (spares > 0) {
            while (had.dims[spare] != 1)
                spare++;
            steps[count++] = spare++;
            spares--;
        }
    }
    if (rule_tensor(r, from->tensor)->data)
        return rearrange_constant(r, from, steps, to, wanted);
    return emit_move(r, from->tensor, moves ? steps : NULL, wanted);
}

/* ---- Taking --------------------------------------------------------------------------------- */

static int32_t remember(rewriter *r, int32_t old, int32_t t, axis_order order)
{
    form **end = &state_of(r)->forms[old];
    while (*end)
        end = &(*end)->next;
    if ((*end = POOL_NEW(&r->scratch, form, 1)))
        **end = (form){t, order, NULL};
    return t;
}

/* Whether the new format has an op that dequantises such a constant. */
static bool can_dequantize(const rewriter *r, deputy_type type)
{
    return type == DEPUTY_INT8 || type == DEPUTY_UINT8 || (type == DEPUTY_INT32 && emit_is_onnx(r));
}

/* A constant or an input gets its first form when it is first read. Narrow floats are widened. */
static form stored_form(rewriter *r, int32_t old)
{
    const deputy_tensor *was = rule_tensor(r, old);
    form first = {old, translate_plain(was->shape.rank), NULL};
    if (old == DEPUTY_NO_TENSOR || state_of(r)->forms[old])
        return old == DEPUTY_NO_TENSOR ? first : *state_of(r)->forms[old];
    if (was->data && (was->type == DEPUTY_FLOAT16 ||
                      (tensor_is_quantized(was) && !can_dequantize(r, was->type))))
        first.tensor = as_float_constant(r, old);
    else if (was->type == DEPUTY_FLOAT16)
        first.tensor = translate_cast(r, old, DEPUTY_FLOAT32);
    remember(r, old, first.tensor, first.order);
    return first;
}

static const form *find_form(rewriter *r, int32_t old, axis_order order, bool is_quantized)
{
    const form *f = old == DEPUTY_NO_TENSOR ? NULL : state_of(r)->forms[old];
    while (f && !(same_order(f->order, order) &&
                  tensor_is_quantized(rule_tensor(r, f->tensor)) == is_quantized))
        f = f->next;
    return f;
}

axis_order translate_stored_order(rewriter *r, int32_t old)
{
    return stored_form(r, old).order;
}

int32_t translate_take_stored(rewriter *r, int32_t old, axis_order order)
{
    form first = stored_form(r, old);
    const form *f = find_form(r, old, order, tensor_is_quantized(rule_tensor(r, first.tensor)));
    if (f || old == DEPUTY_NO_TENSOR)
        return f ? f->tensor : old;
    return remember(r, old, rearrange(r, old, &first, order), order);
}

int32_t translate_take(rewriter *r, int32_t old, axis_order order)
{
    int32_t stored = translate_take_stored(r, old, order);
    const form *f = find_form(r, old, order, false);
    if (f || old == DEPUTY_NO_TENSOR)
        return f ? f->tensor : old;
    return remember(r, old, dequantize(r, stored), order);
}

int32_t translate_take_broadcast(rewriter *r, int32_t old, axis_order order, int32_t rank)
{
    int32_t lacking = rank - emit_shape(r, old).rank;
    if (lacking == rank)
        return translate_take(r, old, translate_plain(0));
    for (int32_t i = 0; i < order.rank; i++)
        order.axes[i] = order.axes[i] < lacking ? NEW_AXIS : order.axes[i] - lacking;
    return translate_take(r, old, order);
}

int32_t translate_take_as(rewriter *r, int32_t old, deputy_shape shape)
{
    form first = stored_form(r, old);
    axis_order plain = translate_plain(emit_shape(r, old).rank);
    deputy_shape own = emit_shape(r, old);
    if (shape_equal(&own, &shape))
        return translate_take(r, old, plain);
    int32_t source = translate_keeps_order(r, old, first.order)
                         ? first.tensor
                         : translate_take_stored(r, old, plain);
    return dequantize(r, translate_reshape(r, source, shape));
}

bool translate_keeps_order(const rewriter *r, int32_t old, axis_order order)
{
    int64_t last = NEW_AXIS;
    deputy_shape shape = translate_shape(r, old, order);
    for (int32_t i = 0; i < order.rank; i++) {
        if (shape.dims[i] != 1 && order.axes[i] < last)
            return false;
        last = shape.dims[i] != 1 ? order.axes[i] : last;
    }
    return true;
}

double *translate_values(rewriter *r, int32_t old)
{
    if (!rule_tensor(r, stored_form(r, old).tensor)->data)
        return NULL;
    return rule_values(r, translate_take_stored(r, old, translate_plain(emit_shape(r, old).rank)));
}

int32_t translate_list(rewriter *r, int32_t old, int64_t out[2 * DEPUTY_MAX_RANK])
{
    size_t count = tensor_value_count(rule_tensor(r, old));
    double *values = count <= (size_t)2 * DEPUTY_MAX_RANK ? translate_values(r, old) : NULL;
    for (size_t i = 0; values && i < count; i++)
        out[i] = (int64_t)fmin(fmax(values[i], INT32_MIN), INT32_MAX);
    return values ? (int32_t)count : -1;
}

/* ---- Giving --------------------------------------------------------------------------------- */

static void rename_in(rewriter *r, const int32_t *olds, uint32_t count, int32_t t, int32_t name)
{
    for (uint32_t i = 0; i < count; i++)
        for (form *f = olds[i] == DEPUTY_NO_TENSOR ? NULL : state_of(r)->forms[olds[i]]; f;
             f = f->next)
            f->tensor = f->tensor == t ? name : f->tensor;
}

/* An output of the graph gets its old layout and type back. */
static void restore(rewriter *r, int32_t old)
{
    deputy_tensor was = *rule_tensor(r, old);
    axis_order plain = translate_plain(was.shape.rank);
    int32_t t = tensor_is_quantized(&was) ? translate_take_stored(r, old, plain)
                                          : translate_take(r, old, plain);
    if (!tensor_is_quantized(&was))
        t = translate_cast(r, t, was.type);
    else if (rule_tensor(r, t)->type != was.type)
        t = quantize(r, t, was);
    rule_bind(r, old, t);
    if (t >= state_of(r)->first_new && !rule_tensor(r, t)->data) {
        rename_in(r, r->node->inputs, r->node->input_count, t, old);
        rename_in(r, r->node->outputs, r->node->output_count, t, old);
    }
}

bool translate_give_stored(rewriter *r, int32_t old, int32_t t, axis_order order)
{
    const deputy_tensor *was = rule_tensor(r, old), *has = rule_tensor(r, t);
    if (old == DEPUTY_NO_TENSOR)
        return true;
    if (tensor_is_quantized(was)) {
        deputy_tensor like = stored_like(r, old, has->shape);
        if (!tensor_same_quantization(has, was) && !tensor_same_quantization(has, &like))
            t = quantize(r, has->data ? t : dequantize(r, t), like);
    }
    remember(r, old, translate_reshape(r, t, translate_shape(r, old, order)), order);
    if (rule_is_output(r, old))
        restore(r, old);
    return true;
}

bool translate_give(rewriter *r, int32_t old, int32_t t, axis_order order)
{
    return translate_give_stored(r, old, activate(r, t), order);
}
