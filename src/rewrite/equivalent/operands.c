#include "rewrite/equivalent/operands.h"

#include <math.h>
#include <string.h>

#define FAR 0x1p62 /* A slice's end may be the largest int64, which a double rounds past. */

operand_list operand_integers(rewriter *r, const char *attribute, int32_t i)
{
    operand_list list = {0};
    const deputy_attribute *a = node_attribute(r->node, attribute);
    if (a && a->kind == DEPUTY_ATTRIBUTE_INTS && a->count <= OPERAND_LIST_ROOM) {
        for (; (size_t)list.count < a->count; list.count++)
            list.items[list.count] = ((const int64_t *)a->values)[list.count];
        return list;
    }
    int32_t t = rule_input(r->node, i);
    if (!a && t == DEPUTY_NO_TENSOR)
        return list;
    size_t count = shape_elements(&rule_tensor(r, t)->shape);
    const double *values = count <= OPERAND_LIST_ROOM ? rule_values(r, t) : NULL;
    list.count = values ? (int32_t)count : -1;
    for (int32_t k = 0; k < list.count; k++)
        list.items[k] = (int64_t)fmax(-FAR, fmin(values[k], FAR));
    return list;
}

int32_t operand_axis(const rewriter *r, int32_t t, int64_t axis)
{
    int32_t rank = emit_shape(r, t).rank;
    return axis >= -rank && axis < rank ? (int32_t)(axis + rank) % rank : DEPUTY_NO_AXIS;
}

bool operand_is_plain(const rewriter *r)
{
    for (uint32_t i = 0; i < r->node->output_count; i++)
        if (!rule_tensor(r, r->node->outputs[i])->bytes)
            return false;
    for (int32_t i = 0; i < r->info.data_count; i++)
        if (!rule_tensor(r, rule_input(r->node, r->info.data + i * r->info.data_step))->bytes)
            return false;
    return r->info.data_count && r->node->output_count && rule_is(r->node, r->node->op) &&
           !(r->info.traits & DEPUTY_OP_TAKES_SCALES) && !(r->node->flags & NODE_VARIES);
}

static bool read_pad_mode(rewriter *r, operand_padding *out)
{
    const char *mode = node_text(r->node, "mode", "constant");
    if (rule_is(r->node, "MIRROR_PAD"))
        mode = node_int(r->node, "mode", 0) ? "symmetric" : "reflect";
    static const char *const modes[] = {"constant", "reflect", "symmetric", "edge", "wrap"};
    for (out->mode = PAD_CONSTANT; strcmp(mode, modes[out->mode]) != 0; out->mode++)
        if (out->mode == PAD_WRAP)
            return false;
    out->value = node_float(r->node, "value", 0);
    if (rule_input(r->node, 2) == DEPUTY_NO_TENSOR)
        return true;
    int32_t filler = emit_stored(r, rule_input(r->node, 2));
    const double *value = rule_tensor(r, filler)->bytes ? rule_values(r, filler) : NULL;
    out->value = value ? *value : 0;
    return value != NULL;
}

bool operand_read_padding(rewriter *r, operand_padding *out)
{
    *out = (operand_padding){.value = 0};
    if (r->info.kind != DEPUTY_OP_PAD || !operand_is_plain(r) || !read_pad_mode(r, out))
        return false;
    operand_list amounts = operand_integers(r, "pads", 1), axes = operand_integers(r, "axes", 3);
    int32_t count = axes.count ? axes.count : emit_shape(r, r->x).rank;
    if (count < 0 || amounts.count != 2 * count)
        return false;
    for (int32_t i = 0; i < count; i++) {
        int32_t axis = operand_axis(r, r->x, axes.count ? axes.items[i] : i);
        if (axis == DEPUTY_NO_AXIS)
            return false;
        out->before[axis] = amounts.items[emit_is_onnx(r) ? i : 2 * i];
        out->after[axis] = amounts.items[emit_is_onnx(r) ? count + i : 2 * i + 1];
    }
    return true;
}

bool operand_read_slice(rewriter *r, operand_ranges *out)
{
    if (r->info.kind != DEPUTY_OP_SLICE || !operand_is_plain(r) ||
        node_int(r->node, "ellipsis_mask", 0) || node_int(r->node, "new_axis_mask", 0))
        return false;
    deputy_shape from = emit_shape(r, r->x), to = emit_shape(r, r->y);
    operand_list starts = operand_integers(r, "starts", 1);
    operand_list axes = operand_integers(r, "axes", emit_is_onnx(r) ? 3 : DEPUTY_NO_INPUT);
    operand_list steps = operand_integers(r, "steps", emit_is_onnx(r) ? 4 : 3);
    if (starts.count < 0 || axes.count < 0 || steps.count < 0)
        return false;
    int64_t dropped = node_int(r->node, "shrink_axis_mask", 0);
    for (int32_t i = 0, kept = 0; i < from.rank; i++) {
        out->start[i] = 0;
        out->step[i] = 1;
        out->count[i] = dropped >> i & 1 ? 1 : to.dims[kept++];
    }
    for (int32_t i = 0; i < starts.count; i++) {
        int32_t axis = operand_axis(r, r->x, axes.count ? axes.items[i] : i);
        if (axis == DEPUTY_NO_AXIS || (steps.count && steps.items[i] < 1))
            return false;
        int64_t start = starts.items[i] + (starts.items[i] < 0 ? from.dims[axis] : 0);
        out->start[axis] = start < 0 || node_int(r->node, "begin_mask", 0) >> i & 1 ? 0 : start;
        out->step[axis] = steps.count ? steps.items[i] : 1;
    }
    return true;
}

static bool read_bound(rewriter *r, const char *attribute, int32_t input, double *bound)
{
    int32_t t = rule_input(r->node, input);
    const double *value = rule_tensor(r, t)->bytes ? rule_values(r, emit_stored(r, t)) : NULL;
    *bound = value ? *value : node_float(r->node, attribute, *bound);
    return value || t == DEPUTY_NO_TENSOR;
}

bool operand_read_clamp(rewriter *r, double *least, double *most)
{
    *least = rule_is(r->node, "Clip") ? -INFINITY : rule_is(r->node, "RELU_N1_TO_1") ? -1 : 0;
    *most = r->info.kind == DEPUTY_OP_RELU || emit_is_onnx(r) ? INFINITY
            : rule_is(r->node, "RELU6")                       ? 6
                                                              : 1;
    return (r->info.kind == DEPUTY_OP_RELU || r->info.kind == DEPUTY_OP_CLIP) &&
           read_bound(r, "min", 1, least) && read_bound(r, "max", 2, most);
}
