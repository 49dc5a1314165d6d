#include "rewrite/window.h"

#include "format/tflite/ops.h"

#include <float.h>

enum { SCHEMA_SAME = 0, SCHEMA_VALID = 1 };

static int64_t reach(const deputy_window_axis *axis)
{
    return (int64_t)(axis->size - 1) * axis->dilation + 1;
}

static int32_t channel_axis(const deputy_window *w)
{
    return w->first_axis == 1 ? w->rank + 1 : 1;
}

deputy_window window_unit(const rewriter *r, int32_t x)
{
    deputy_window w = {emit_shape(r, x).rank - 2, emit_is_onnx(r) ? 2 : 1, .groups = 1};
    for (int32_t i = 0; i < w.rank; i++)
        w.axes[i] = (deputy_window_axis){.size = 1, .stride = 1, .dilation = 1};
    return w;
}

/* What a window that gives `count` results from `length` elements needs beyond them. */
static int64_t overhang(const deputy_window_axis *axis, int64_t length, int64_t count)
{
    return (count - 1) * axis->stride + reach(axis) - length;
}

static int64_t automatic_padding(const rewriter *r, const deputy_window *w, int32_t i)
{
    const deputy_window_axis *axis = &w->axes[i];
    int64_t from = emit_shape(r, r->x).dims[w->first_axis + i];
    int64_t to = emit_shape(r, r->y).dims[w->first_axis + i];
    int64_t total = overhang(axis, from, to);
    if (r->info.kind == DEPUTY_OP_TRANSPOSE_CONV) {
        const deputy_attribute *extra = node_attribute(r->node, "output_padding");
        total = overhang(axis, to, emit_is_onnx(r) ? from : (to - 1) / axis->stride + 1);
        total += extra && (size_t)i < extra->count ? ((const int64_t *)extra->values)[i] : 0;
    }
    return total < 0 ? 0 : w->padding == DEPUTY_PADDING_SAME_UPPER ? total / 2 : total - total / 2;
}

bool window_read(const rewriter *r, deputy_window *out)
{
    const deputy_tensor *x = rule_tensor(r, r->x), *y = rule_tensor(r, r->y);
    *out = r->info.window;
    if (!out->rank || out->rank > (emit_is_onnx(r) ? 3 : 2) || x->shape.rank != out->rank + 2 ||
        y->shape.rank != x->shape.rank || !x->bytes || !y->bytes || r->node->output_count != 1 ||
        r->node->flags & DEPUTY_NODE_CUSTOM || r->info.traits & DEPUTY_OP_TAKES_SCALES ||
        rule_is(r->node, "DeformConv") || r->info.activation > DEPUTY_ACTIVATION_RELU6)
        return false;
    bool is_automatic = out->padding || node_attribute(r->node, "output_shape");
    for (int32_t i = 0; i < out->rank; i++) {
        deputy_window_axis *axis = &out->axes[i];
        if (!axis->size || !axis->stride || !axis->dilation)
            return false;
        if (is_automatic)
            axis->pad_before = (int32_t)automatic_padding(r, out, i);
    }
    out->padding = DEPUTY_PADDING_EXPLICIT;
    if (r->info.kind != DEPUTY_OP_TRANSPOSE_CONV)
        window_fit(r, r->x, y->shape.dims + out->first_axis, out);
    return true;
}

void window_fit(const rewriter *r, int32_t x, const int64_t *lengths, deputy_window *w)
{
    for (int32_t i = 0; i < w->rank; i++) {
        int64_t total = overhang(&w->axes[i], emit_shape(r, x).dims[w->first_axis + i], lengths[i]);
        w->axes[i].pad_after = (int32_t)total - w->axes[i].pad_before;
    }
}

bool window_is_padded(const deputy_window *w)
{
    for (int32_t i = 0; i < w->rank; i++)
        if (w->axes[i].pad_before > 0 || w->axes[i].pad_after > 0)
            return true;
    return false;
}

int64_t window_taps(const deputy_window *w)
{
    int64_t taps = 1;
    for (int32_t i = 0; i < w->rank; i++)
        taps *= w->axes[i].size;
    return taps;
}

void window_locate(const deputy_window *w, int64_t tap, int64_t *out)
{
    for (int32_t i = w->rank; i-- > 0; tap /= w->axes[i].size)
        out[i] = tap % w->axes[i].size;
}

int64_t window_tap(const deputy_window *w, const int64_t *positions)
{
    int64_t tap = 0;
    for (int32_t i = 0; i < w->rank; i++) {
        if (positions[i] < 0 || positions[i] >= w->axes[i].size)
            return -1;
        tap = tap * w->axes[i].size + positions[i];
    }
    return tap;
}

double *window_weights(const window_filter *f, int64_t output, int64_t tap)
{
    return f->weights + (output * f->taps + tap) * f->inputs;
}

/* ---- Filters -------------------------------------------------------------------------------- */

/* Where one of a filter's weights lies in the tensor of an op of this kind. */
static int64_t place_of(const rewriter *r, deputy_op_kind kind, int32_t groups,
                        const window_filter *f, int64_t at)
{
    int64_t input = at % f->inputs, tap = at / f->inputs % f->taps;
    int64_t output = at / f->inputs / f->taps, each = f->outputs / groups;
    if (!emit_is_onnx(r))
        return kind == DEPUTY_OP_DEPTHWISE_CONV ? tap * f->outputs + output : at;
    if (kind == DEPUTY_OP_TRANSPOSE_CONV)
        return ((output / each * f->inputs + input) * each + output % each) * f->taps + tap;
    return (output * f->inputs + input) * f->taps + tap;
}

static int32_t output_axis(const rewriter *r, deputy_op_kind kind)
{
    if (emit_is_onnx(r))
        return kind == DEPUTY_OP_TRANSPOSE_CONV;
    return kind == DEPUTY_OP_DEPTHWISE_CONV ? 3 : 0;
}

window_filter window_new_filter(rewriter *r, const window_filter *like, int64_t outputs,
                                int64_t taps, int64_t inputs)
{
    double *weights = POOL_NEW(&r->scratch, double, (size_t)(outputs * taps * inputs));
    return (window_filter){outputs, taps, inputs, weights, NULL, like->type, like->quantization};
}

bool window_read_filter(rewriter *r, const deputy_window *w, window_filter *out)
{
    int32_t weights = emit_stored(r, rule_input(r->node, r->info.weights));
    int32_t bias = emit_stored(r, rule_input(r->node, r->info.bias));
    const deputy_tensor *x = rule_tensor(r, r->x), *stored = rule_tensor(r, weights);
    const deputy_quantization *q = &stored->quantization;
    window_filter like = {.type = x->type};
    if (x->quantization.count)
        like = (window_filter){.type = stored->type, .quantization = *q};
    if (!stored->data || !w->groups || (x->quantization.count && !q->count) ||
        (q->count > 1 && q->axis != output_axis(r, r->info.kind)))
        return false;
    int64_t outputs = emit_shape(r, r->y).dims[channel_axis(w)];
    int64_t inputs = x->shape.dims[channel_axis(w)] / w->groups;
    int64_t count = outputs * window_taps(w) * inputs;
    if (count != (int64_t)shape_elements(&stored->shape) || outputs % w->groups ||
        (r->info.bias != DEPUTY_NO_INPUT && tensor_length(rule_tensor(r, bias), -1) != outputs))
        return false;
    *out = window_new_filter(r, &like, outputs, window_taps(w), inputs);
    const double *values = rule_values(r, weights);
    if (!values || !out->weights)
        return false;
    for (int64_t at = 0; at < count; at++)
        out->weights[at] = values[place_of(r, r->info.kind, w->groups, out, at)];
    out->bias = rule_values(r, bias);
    return true;
}

window_filter window_storage_for(rewriter *r, int32_t x, double step)
{
    const deputy_tensor *data = rule_tensor(r, x);
    if (!data->quantization.count)
        return (window_filter){.type = data->type};
    bool is_unsigned = data->type == DEPUTY_UINT8;
    const float *scale = pool_copy(&r->scratch, &(float){(float)step}, sizeof(float));
    static const int32_t zero_points[] = {0, 128};
    return (window_filter){.type = is_unsigned ? DEPUTY_UINT8 : DEPUTY_INT8,
                           .quantization = {scale != NULL, 0, scale, &zero_points[is_unsigned]}};
}

/* The filter's scales for each of its outputs, times a factor. */
static deputy_quantization spread_scales(rewriter *r, const window_filter *f, int32_t axis,
                                         float factor, bool keeps_zero_points)
{
    const deputy_quantization *q = &f->quantization;
    uint32_t count = q->count > 1 ? (uint32_t)f->outputs : q->count;
    float *scales = POOL_NEW(&r->scratch, float, count);
    int32_t *zero_points = POOL_NEW(&r->scratch, int32_t, count);
    if (!scales || !zero_points)
        return (deputy_quantization){0};
    for (uint32_t i = 0; i < count; i++) {
        scales[i] = q->scales[i % q->count] * factor;
        zero_points[i] = keeps_zero_points ? q->zero_points[i % q->count] : 0;
    }
    return (deputy_quantization){count, count > 1 ? axis : 0, scales, zero_points};
}

static int32_t add_weights(rewriter *r, deputy_op_kind kind, const deputy_window *w,
                           const window_filter *f)
{
    deputy_tensor tensor = {.type = f->type, .shape = {w->rank + 2, {f->outputs}}};
    for (int32_t i = 0; i < w->rank; i++)
        tensor.shape.dims[w->first_axis + i] = w->axes[i].size;
    tensor.shape.dims[channel_axis(w)] = f->inputs;
    if (output_axis(r, kind)) {
        tensor.shape.dims[0] = 1;
        tensor.shape.dims[output_axis(r, kind)] = f->outputs;
    }
    tensor.quantization = spread_scales(r, f, output_axis(r, kind), 1, true);
    double *values = POOL_NEW(&r->scratch, double, shape_elements(&tensor.shape));
    for (int64_t at = 0; values && at < f->outputs * f->taps * f->inputs; at++)
        values[place_of(r, kind, w->groups, f, at)] = f->weights[at];
    return rule_constant(r, tensor, values);
}

static int32_t add_bias(rewriter *r, int32_t x, const window_filter *f)
{
    const deputy_tensor *data = rule_tensor(r, x);
    deputy_tensor tensor = {.type = data->type, .shape = SHAPE(f->outputs)};
    if (data->quantization.count) {
        tensor.type = data->type == DEPUTY_INT16 && !emit_is_onnx(r) ? DEPUTY_INT64 : DEPUTY_INT32;
        tensor.quantization = spread_scales(r, f, 0, data->quantization.scales[0], false);
    }
    return rule_constant(r, tensor,
                         f->bias ? f->bias : POOL_NEW(&r->scratch, double, (size_t)f->outputs));
}

/* ---- Ops ------------------------------------------------------------------------------------ */

int32_t window_emit_padding(rewriter *r, int32_t x, deputy_window *w, double value)
{
    int64_t before[DEPUTY_MAX_RANK] = {0}, after[DEPUTY_MAX_RANK] = {0};
    for (int32_t i = 0; i < w->rank; i++) {
        before[w->first_axis + i] = w->axes[i].pad_before;
        after[w->first_axis + i] = w->axes[i].pad_after;
        w->axes[i].pad_before = w->axes[i].pad_after = 0;
    }
    return emit_pad(r, x, before, after, value);
}

static deputy_shape result_shape(const rewriter *r, int32_t x, const deputy_window *w)
{
    deputy_shape shape = emit_shape(r, x);
    for (int32_t i = 0; i < w->rank; i++) {
        const deputy_window_axis *axis = &w->axes[i];
        int64_t *length = &shape.dims[w->first_axis + i];
        *length = (*length + axis->pad_before + axis->pad_after - reach(axis)) / axis->stride + 1;
    }
    return shape;
}

/* The window as TFLite's SAME pads it. */
static deputy_window padded_as_same(const rewriter *r, int32_t x, deputy_window w)
{
    for (int32_t i = 0; i < w.rank; i++) {
        deputy_window_axis *axis = &w.axes[i];
        int64_t length = emit_shape(r, x).dims[w.first_axis + i];
        int32_t total = (int32_t)overhang(axis, length, (length - 1) / axis->stride + 1);
        axis->pad_before = total > 0 ? total / 2 : 0;
        axis->pad_after = total - axis->pad_before;
    }
    return w;
}

/* Whether an op's own attributes can say how it is padded. */
static bool can_spell(const rewriter *r, int32_t x, const deputy_window *w)
{
    deputy_window same = padded_as_same(r, x, *w);
    bool is_same = true, is_plain = true;
    for (int32_t i = 0; i < w->rank; i++) {
        const deputy_window_axis *axis = &w->axes[i];
        is_same &= axis->pad_before == same.axes[i].pad_before &&
                   axis->pad_after == same.axes[i].pad_after;
        is_plain &= axis->pad_before >= 0 && axis->pad_after > -axis->stride &&
                    axis->pad_before < axis->size && axis->pad_after < axis->size;
    }
    return is_same || (is_plain && (emit_is_onnx(r) || !window_is_padded(w)));
}

static int32_t emit_onnx(rewriter *r, const char *op, tensor_list inputs, int32_t y,
                         const deputy_window *w)
{
    size_t rank = (size_t)w->rank;
    int64_t sizes[DEPUTY_MAX_RANK], strides[DEPUTY_MAX_RANK], dilations[DEPUTY_MAX_RANK];
    int64_t pads[2 * DEPUTY_MAX_RANK];
    for (size_t i = 0; i < rank; i++) {
        sizes[i] = w->axes[i].size;
        strides[i] = w->axes[i].stride;
        dilations[i] = w->axes[i].dilation;
        pads[i] = w->axes[i].pad_before;
        pads[rank + i] = w->axes[i].pad_after > 0 ? w->axes[i].pad_after : 0;
    }
    attribute_list all =
        ATTRIBUTES(INTS_ATTRIBUTE("kernel_shape", rank, sizes),
                   INTS_ATTRIBUTE("strides", rank, strides), INTS_ATTRIBUTE("pads", 2 * rank, pads),
                   INTS_ATTRIBUTE("dilations", rank, dilations), INT_ATTRIBUTE("group", w->groups));
    all.count -= inputs.count == 1 ? 2 : 0; /* A pool has neither of the last two. */
    return emit_op(r, op, inputs, y, all);
}

static int32_t emit_tflite(rewriter *r, const char *op, tensor_list inputs, int32_t y,
                           const deputy_window *w, deputy_activation activation)
{
    const deputy_window_axis *down = &w->axes[0], *across = &w->axes[1];
    deputy_attribute all[] = {
        INT_ATTRIBUTE("padding", window_is_padded(w) ? SCHEMA_SAME : SCHEMA_VALID),
        INT_ATTRIBUTE("stride_h", down->stride),
        INT_ATTRIBUTE("stride_w", across->stride),
        INT_ATTRIBUTE(TFLITE_ACTIVATION, activation),
        inputs.count == 1 ? INT_ATTRIBUTE("filter_height", down->size)
                          : INT_ATTRIBUTE("dilation_h_factor", down->dilation),
        inputs.count == 1 ? INT_ATTRIBUTE("filter_width", across->size)
                          : INT_ATTRIBUTE("dilation_w_factor", across->dilation),
        INT_ATTRIBUTE("depth_multiplier", emit_shape(r, y).dims[3] / (w->groups ? w->groups : 1)),
    };
    bool is_depthwise = inputs.count > 1 && w->groups > 1;
    return emit_op(r, op, inputs, y, (attribute_list){all, COUNT_OF(all) - !is_depthwise});
}

int32_t window_emit_conv(rewriter *r, int32_t x, deputy_window w, const window_filter *filter,
                         deputy_activation activation, int32_t like)
{
    if (!can_spell(r, x, &w))
        x = window_emit_padding(r, x, &w, 0);
    deputy_shape shape = result_shape(r, x, &w);
    shape.dims[channel_axis(&w)] = filter->outputs;
    bool is_depthwise = w.groups > 1 && filter->inputs == 1;
    int32_t weights =
        add_weights(r, is_depthwise ? DEPUTY_OP_DEPTHWISE_CONV : DEPUTY_OP_CONV, &w, filter);
    tensor_list inputs = TENSORS(x, weights, add_bias(r, x, filter));
    int32_t y = rule_like(r, like, shape);
    if (emit_is_onnx(r))
        return emit_onnx(r, "Conv", inputs, y, &w);
    w.groups = is_depthwise ? w.groups : 1; /* CONV_2D finds its groups from the shapes. */
    return emit_tflite(r, is_depthwise ? "DEPTHWISE_CONV_2D" : "CONV_2D", inputs, y, &w,
                       activation);
}

void window_emit_valid(rewriter *r)
{
    deputy_node node =
        rule_with_attributes(r, r->node,
                             emit_is_onnx(r) ? ATTRIBUTES(TEXT_ATTRIBUTE("auto_pad", "VALID"))
                                             : ATTRIBUTES(INT_ATTRIBUTE("padding", SCHEMA_VALID)));
    rule_add_node(r, &node);
}

/* With a stride of 1, less padding than SAME's only leaves some results out. */
static bool is_within(const deputy_window *w, const deputy_window *same)
{
    for (int32_t i = 0; i < w->rank; i++)
        if (w->axes[i].stride > 1 || w->axes[i].pad_before > same->axes[i].pad_before ||
            w->axes[i].pad_after > same->axes[i].pad_after)
            return false;
    return true;
}

int32_t window_emit_pool(rewriter *r, deputy_op_kind kind, int32_t x, deputy_window w,
                         deputy_activation activation)
{
    bool is_max = kind == DEPUTY_OP_MAX_POOL;
    deputy_window same = padded_as_same(r, x, w);
    if (!can_spell(r, x, &w) && window_is_padded(&w) && is_within(&w, &same)) {
        for (int32_t i = 0; i < w.rank; i++) {
            w.axes[i].pad_before -= same.axes[i].pad_before;
            w.axes[i].pad_after -= same.axes[i].pad_after;
        }
        return window_emit_padding(r, window_emit_pool(r, kind, x, same, activation), &w, 0);
    }
    if (!can_spell(r, x, &w) && window_is_padded(&w) && !is_max)
        return DEPUTY_NO_TENSOR;
    if (!can_spell(r, x, &w))
        x = window_emit_padding(r, x, &w, -FLT_MAX);
    int32_t y = rule_like(r, x, result_shape(r, x, &w));
    if (emit_is_onnx(r))
        return emit_onnx(r, is_max ? "MaxPool" : "AveragePool", TENSORS(x), y, &w);
    return emit_tflite(r, is_max ? "MAX_POOL_2D" : "AVERAGE_POOL_2D", TENSORS(x), y, &w,
                       activation);
}
