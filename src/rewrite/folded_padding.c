#include "rewrite/folded_padding.h"

#include "rewrite/equivalent/operands.h"
#include "rewrite/window.h"

#include <string.h>

#define MOST_ADDED_TAPS 1 /* At each end of an axis. */

/* The node that pads the convolution's data. In a QDQ model it has conversions around it. */
static const deputy_node *find_pad(const rewriter *r, int32_t *out_data)
{
    const deputy_node *pad = rule_producer(r, r->x);
    bool is_wrapped = emit_is_onnx(r) && emit_is_quantized(r, r->x);
    if (is_wrapped && rule_is(pad, "QuantizeLinear"))
        pad = rule_producer(r, pad->inputs[0]);
    *out_data = rule_input(pad, 0);
    if (is_wrapped)
        *out_data = rule_is(rule_producer(r, *out_data), "DequantizeLinear")
                        ? rule_producer(r, *out_data)->inputs[0]
                        : DEPUTY_NO_TENSOR;
    return tensor_same_quantization(rule_tensor(r, *out_data), rule_tensor(r, r->x)) ? pad : NULL;
}

static bool read_zero_padding(rewriter *r, const deputy_node *pad, operand_padding *out)
{
    const deputy_node *conv = r->node;
    deputy_op_info info = r->info;
    int32_t x = r->x;
    r->node = pad;
    r->info = op_describe(&r->from->view, pad);
    r->x = pad->inputs[0];
    bool is_read = operand_read_padding(r, out);
    r->node = conv;
    r->info = info;
    r->x = x;
    return is_read && out->mode == PAD_CONSTANT && out->value == 0;
}

/* TFLite has only SAME, which pads more at the end. Taps of zero can make that come out right. */
static bool widen_to_same(deputy_window_axis *axis, int64_t length, int32_t *out_first)
{
    int64_t reach = (int64_t)(axis->size - 1) * axis->dilation + 1;
    int64_t count = (length + axis->pad_before + axis->pad_after - reach) / axis->stride + 1;
    for (int32_t added = 0; count == (length - 1) / axis->stride + 1 && added <= MOST_ADDED_TAPS;
         added++) {
        int64_t total = (count - 1) * axis->stride + reach + added * axis->dilation - length;
        for (*out_first = 0; total >= 0 && *out_first <= added; ++*out_first) {
            if (total / 2 != axis->pad_before + *out_first * axis->dilation)
                continue;
            *axis = (deputy_window_axis){axis->size + added, axis->stride, axis->dilation,
                                         (int32_t)(total / 2), (int32_t)(total - total / 2)};
            return true;
        }
    }
    return false;
}

/* `first` has the place of the old window's first tap along each axis of the new one. */
static window_filter widen_filter(rewriter *r, const window_filter *f, const deputy_window *old,
                                  const deputy_window *wide, const int32_t *first)
{
    window_filter made = window_new_filter(r, f, f->outputs, window_taps(wide), f->inputs);
    made.bias = f->bias;
    for (int64_t tap = 0; made.weights && tap < f->taps; tap++) {
        int64_t at[DEPUTY_MAX_RANK];
        window_locate(old, tap, at);
        for (int32_t i = 0; i < old->rank; i++)
            at[i] += first[i];
        for (int64_t output = 0; output < f->outputs; output++)
            memcpy(window_weights(&made, output, window_tap(wide, at)),
                   window_weights(f, output, tap), (size_t)f->inputs * sizeof(double));
    }
    return made;
}

static bool fold_padding(rewriter *r)
{
    deputy_window old, w;
    operand_padding p;
    window_filter f;
    int32_t x, first[DEPUTY_MAX_RANK] = {0};
    if ((r->info.kind != DEPUTY_OP_CONV && r->info.kind != DEPUTY_OP_DEPTHWISE_CONV) ||
        !window_read(r, &old))
        return false;
    const deputy_node *pad = find_pad(r, &x);
    if (!pad || !pad->input_count || !read_zero_padding(r, pad, &p) || p.before[0] || p.after[0] ||
        p.before[r->info.channel_axis] || p.after[r->info.channel_axis])
        return false;
    w = old;
    for (int32_t i = 0, axis = w.first_axis; i < w.rank; i++, axis++) {
        w.axes[i].pad_before += (int32_t)p.before[axis];
        w.axes[i].pad_after += (int32_t)p.after[axis];
        if (p.before[axis] < 0 || p.after[axis] < 0 ||
            (!emit_is_onnx(r) &&
             !widen_to_same(&w.axes[i], emit_shape(r, x).dims[axis], &first[i])))
            return false;
    }
    if (!window_read_filter(r, &old, &f))
        return false;
    f = widen_filter(r, &f, &old, &w, first);
    return f.weights && rule_result(r, window_emit_conv(r, x, w, &f, r->info.activation, r->y));
}

static bool show(rewriter *r)
{
    return emit_as_quantized(r, fold_padding);
}

RULE_PASS(padding_folded_pass, "padding folded into convolutions", 1, show);

static bool has_strides(const deputy_window *w)
{
    for (int32_t i = 0; i < w->rank; i++)
        if (w->axes[i].stride > 1)
            return true;
    return false;
}

static bool same_as_valid(rewriter *r)
{
    deputy_window w;
    if ((r->info.kind != DEPUTY_OP_CONV && r->info.kind != DEPUTY_OP_DEPTHWISE_CONV) ||
        r->info.window.padding == DEPUTY_PADDING_EXPLICIT || !window_read(r, &w) ||
        !has_strides(&w) || window_is_padded(&w))
        return false;
    window_emit_valid(r);
    return true;
}

RULE_PASS(same_as_valid_pass, "SAME as VALID", 1, same_as_valid);
