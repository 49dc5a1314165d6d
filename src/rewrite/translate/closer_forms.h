/* Other spellings of a quantised model, which its format's CPU engine computes more faithfully, and
 * which suit devices less. */
#ifndef DEPUTY_REWRITE_TRANSLATE_CLOSER_FORMS_H
#define DEPUTY_REWRITE_TRANSLATE_CLOSER_FORMS_H

#include "rewrite/variant.h"

/* Shifts ONNX's int8 weights to uint8. On x86 without VNNI, ONNX Runtime's sums of products of
 * uint8 and int8 saturate, and those of two uint8 do not. */
extern const rewrite_pass unsigned_weights_pass;

/* Takes TFLite's changes of scale through float. In integers, XNNPACK rounds the ratio of the two
 * scales to eight bits. */
extern const rewrite_pass rescaling_in_float_pass;

/* Spells out how LiteRT rounds the float inputs of an op with int8 weights: to 255 steps that span
 * each row, or each image. Translation would leave that out. */
extern const rewrite_pass rounded_inputs_pass;

#endif
