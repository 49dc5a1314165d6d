/* Quantisation: a float graph becomes what a quantiser would have written for its format, with its
 * ports still in float. Every later step treats it as any other quantised model. */
#ifndef DEPUTY_REWRITE_QUANTIZE_QUANTIZE_H
#define DEPUTY_REWRITE_QUANTIZE_QUANTIZE_H

#include "rewrite/quantize/quantizer.h"
#include "rewrite/variant.h"

/* Its context is a quantizer. It gives float ops between conversions, which is how ONNX has them.
 * It changes nothing in a graph that it has made. */
extern const rewrite_pass quantize_pass;

/* Applies that pass, with those around it that give TFLite its own integer ops. The variant's graph
 * must have been made from the quantizer's region. */
MUST_CHECK deputy_status quantize_variant(variant *v, const quantizer *q);

#endif
