/* A small model from one line of text, in either format and any element type.
 *
 *     "CONV_2D x[1,8,8,3] w[4,3,3,3] b[4] y[1,4,4,4] stride_w=2 stride_h=2; 3* TANH _ y[1,4,4,4]"
 *
 * A node is an op, its operands in order, and its attributes. "N*" repeats it. The operands:
 *
 *     x[..]  an input        w[..]  weights                    _   the latest result
 *     y[..]  a result        b[..]  a bias for those weights   $N  the Nth x or y, from 0
 *     c[..]  a constant      i{..}  indexes; f{..} floats      -   an input that is left out
 *
 * After the letter come any of: [dimensions], {values}, :type (which is then not quantised),
 * ~least,most (of its values and of its quantisation), @axis (of weights' output channels) and
 * *factor (on a bias's scale). Results that no node reads are the model's outputs. An attribute is
 * a float if it has a point. A quantised ONNX model gets its QuantizeLinear and DequantizeLinear
 * nodes without being asked. */
#ifndef DEPUTY_PROBE_MODEL_TEXT_H
#define DEPUTY_PROBE_MODEL_TEXT_H

#include "graph/graph.h"

#define MODEL_TEXT_MAX_PORTS 4

typedef struct model_text {
    deputy_format format;
    deputy_type type; /* Each x and y has this type. An integer type is quantised. */
    int version;      /* The ops have this version, or with 0 the usual one. */
    const char *text;
} model_text;

typedef struct interval {
    double least, most;
} interval;

/* The same text always gives the same weights. `out_inputs` says what values the inputs take. */
MUST_CHECK deputy_status model_text_build(const model_text *r, graph **out,
                                          interval out_inputs[MODEL_TEXT_MAX_PORTS]);

#endif
