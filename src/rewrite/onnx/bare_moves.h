/* In ONNX, a scale is an input of the ops that need it. So an op that only moves or picks 8-bit
 * values may have none, and an engine that keeps a scale with each tensor loses it there. */
#ifndef DEPUTY_REWRITE_ONNX_BARE_MOVES_H
#define DEPUTY_REWRITE_ONNX_BARE_MOVES_H

#include "rewrite/variant.h"

/* Puts each such op between a DequantizeLinear and a QuantizeLinear of one scale. It is exact. */
extern const rewrite_pass scaled_moves_pass;

#endif
