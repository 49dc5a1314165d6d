/* The translation of each family of ops, both ways. Each is a rule on a `translation`, and returns
 * false for a node that is not of its family, or after translate_refuse. */
#ifndef DEPUTY_REWRITE_TRANSLATE_OPS_H
#define DEPUTY_REWRITE_TRANSLATE_OPS_H

#include "rewrite/translate/forms.h"

rewrite_rule translate_detection, translate_elementwise, translate_move, translate_norm,
    translate_product, translate_reduction, translate_resize, translate_slice, translate_spectrum,
    translate_window;

/* The node being shown is always of the other format than the one being emitted. */
static inline bool translate_is(const rewriter *r, const char *tflite, const char *onnx)
{
    const char *op = emit_is_onnx(r) ? tflite : onnx;
    return op && rule_is(r->node, op);
}

static inline int32_t translate_data(const rewriter *r, int32_t i)
{
    return rule_input(r->node, r->info.data + i * r->info.data_step);
}

static inline int32_t translate_rank(const rewriter *r, int32_t t)
{
    return rule_tensor(r, t)->shape.rank;
}

static inline int32_t translate_axis(int64_t axis, int32_t rank)
{
    return (int32_t)(axis < 0 ? axis + rank : axis);
}

#endif
