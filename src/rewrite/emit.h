/* Common ops for a rule to emit, in whichever format the graph has. Each gives its output, a new
 * tensor with the type and quantisation of its first operand. Shapes must be fixed, and axes count
 * from 0. */
#ifndef DEPUTY_REWRITE_EMIT_H
#define DEPUTY_REWRITE_EMIT_H

#include "rewrite/rule.h"

#define USUAL_RANK 4 /* Nearly every device takes this many axes. */

static inline bool emit_is_onnx(const rewriter *r)
{
    return r->from->view.format == DEPUTY_ONNX;
}

static inline deputy_shape emit_shape(const rewriter *r, int32_t t)
{
    return rule_tensor(r, t)->shape;
}

/* ---- Quantised ONNX ------------------------------------------------------------------------- */

/* Shows the rule a QDQ model's op as TFLite would have it, with `r->x` and `r->y` quantised. This
 * happens when the QuantizeLinear is shown. Every op that the rule emits through this file then
 * gets conversions of its own. Any other node is shown as it is. */
bool emit_as_quantized(rewriter *r, rewrite_rule *rule);
/* The node's input i. Under emit_as_quantized, it is the tensor before any DequantizeLinear. */
int32_t emit_operand(const rewriter *r, int32_t i);
/* The constant that `t` is, or is converted from. It is DEPUTY_NO_TENSOR if there is none. */
int32_t emit_stored(const rewriter *r, int32_t t);

/* As rule_op and rule_op_like, with those conversions. */
int32_t emit_op(rewriter *r, const char *op, tensor_list inputs, int32_t output,
                attribute_list attributes);
int32_t emit_like(rewriter *r, tensor_list inputs, int32_t output, attribute_list changes);
/* Whether the tensor has one scale, which ops on it heed. In ONNX they do so only under
 * emit_as_quantized. */
bool emit_is_quantized(const rewriter *r, int32_t t);
/* Describes a tensor for values in this range. The type is a float, or has 8 bits. */
deputy_tensor emit_spanning(rewriter *r, deputy_type type, deputy_shape shape, double least,
                            double most);
/* Conversions between float32 and a quantised tensor. Each gives its output. A tensor that is not
 * quantised is its own dequantised form. */
int32_t emit_quantize(rewriter *r, int32_t x, int32_t stored);
int32_t emit_dequantize(rewriter *r, int32_t stored);
int32_t emit_dequantize_into(rewriter *r, int32_t stored, int32_t y);
/* For ONNX, in either direction, with the scales of `quantized`. It gives `to`. */
int32_t emit_conversion(rewriter *r, int32_t from, int32_t to, int32_t quantized);
/* Gives `x` with the quantisation of `like`. */
int32_t emit_requantize(rewriter *r, int32_t x, int32_t like);

/* ---- Element-wise ops ----------------------------------------------------------------------- */

/* An element-wise op without attributes, as the format spells it. Two operands are broadcast. */
int32_t emit_unary(rewriter *r, const char *op, int32_t x);
int32_t emit_binary(rewriter *r, const char *op, int32_t a, int32_t b);
/* Its output has the type and quantisation of `like`. */
int32_t emit_binary_as(rewriter *r, const char *op, int32_t a, int32_t b, int32_t like);

int32_t emit_cast(rewriter *r, int32_t x, int32_t y); /* It gives `y`. */
int32_t emit_add(rewriter *r, int32_t a, int32_t b);
int32_t emit_sub(rewriter *r, int32_t a, int32_t b);
int32_t emit_mul(rewriter *r, int32_t a, int32_t b);
int32_t emit_sigmoid(rewriter *r, int32_t x);
int32_t emit_tanh(rewriter *r, int32_t x);
int32_t emit_clip(rewriter *r, int32_t x, float least, float most, int32_t like); /* For ONNX. */

/* ---- Ops that move data. Each gives its operand back if there is nothing to do. -------------- */

int32_t emit_reshape(rewriter *r, int32_t x, deputy_shape shape);
int32_t emit_transpose(rewriter *r, int32_t x, const int64_t *order);
int32_t emit_slice(rewriter *r, int32_t x, int32_t axis, int64_t start, int64_t length);
int32_t emit_concat(rewriter *r, tensor_list parts, int32_t axis);
/* Each array has an amount for each axis. A negative amount crops. */
int32_t emit_pad(rewriter *r, int32_t x, const int64_t *before, const int64_t *after, double value);

/* The shape as three axes: all those before `axis`, that axis, and all those after it. */
deputy_shape emit_around(deputy_shape shape, int32_t axis);
/* Transposes `x`, which is seen as having the shape `view`, and gives the result the shape `to`. It
 * takes as many steps as keep every tensor within the usual rank. */
int32_t emit_permute(rewriter *r, int32_t x, deputy_shape view, const int64_t *order,
                     deputy_shape to);
/* The first `count` of every `step`th element along the axis. */
int32_t emit_subsample(rewriter *r, int32_t x, int32_t axis, int64_t step, int64_t count);

/* ---- Reductions ----------------------------------------------------------------------------- */

/* A mean, sum, maximum or minimum along the axes of a mask, which stay with a length of 1. Its
 * output has the type and quantisation of `like`. */
int32_t emit_reduce(rewriter *r, deputy_op_kind kind, int32_t x, uint32_t axes, int32_t like);

#endif
