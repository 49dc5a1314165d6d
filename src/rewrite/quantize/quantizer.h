/* Which of a region's nodes one target gets in int8, and in what scheme. docs/quantization.md has
 * the reasons. */
#ifndef DEPUTY_REWRITE_QUANTIZE_QUANTIZER_H
#define DEPUTY_REWRITE_QUANTIZE_QUANTIZER_H

#include "rewrite/quantize/calibration.h"

typedef enum dense_scheme {
    DENSE_STATIC,  /* As a convolution. */
    DENSE_WEIGHTS, /* Only the weights are int8, and a conversion gives them to the op. */
    DENSE_DYNAMIC, /* Likewise, as the CPU engine's op that finds its data's scale in each call. */
} dense_scheme;

/* Zeroed, it is what TFLite's own specification asks for. */
typedef struct quantize_scheme {
    bool is_unsigned;         /* Activations are uint8. */
    bool is_symmetric;        /* Their zero point is in the middle of the type. */
    bool has_one_scale;       /* For all of a layer's weights, and not one for each channel. */
    bool dense_has_one_scale; /* The same, for dense layers alone. */
    bool has_narrow_weights;  /* Of 7 bits, for kernels whose sums would saturate. */
    /* The engine's floats are quick too, so an op is quantised only where that spares a conversion
     * between two weighted layers. Otherwise every op is that can be. */
    bool is_sparing;
    /* An int8 op may give floats. A tensor is then rounded only for a reader that is int8, and
     * TFLite's ops stay between conversions, as ONNX's always do. */
    bool has_float_results;
    dense_scheme dense;
} quantize_scheme;

typedef enum int8_role {
    INT8_NONE,
    INT8_WEIGHTED, /* A convolution or a dense layer, with constant float weights. */
    INT8_JOINS,    /* Arithmetic on two operands. */
    INT8_CLAMPS,
    INT8_PASSES, /* Its results can keep the steps of its data. */
    INT8_MAPS,   /* An activation, or a mean. */
    INT8_MIXES,  /* A softmax, a sum or a product of two tensors, which lose much in int8. */
} int8_role;

typedef enum int8_form { FORM_FLOAT, FORM_INT8, FORM_INT8_WEIGHTS } int8_form;

typedef struct quantizer {
    const calibration *calibration;
    const uint32_t *stays_float; /* The calibration's, unless another choice is being tried. */
    uint32_t bit;                /* Its own, in those. */
    quantize_scheme scheme;
    /* For each of the region's tensors, the form of the node that computes it. A pass may fold that
     * node into the weighted layer before it, whose form is the second. */
    const struct tensor_forms {
        uint8_t own, of_layer;
    } * forms;
} quantizer;

/* It lives in the pool. NULL if the scheme suits no weighted layer, or when out of memory. */
quantizer *quantizer_create(pool *p, const calibration *c, quantize_scheme scheme, uint32_t bit);

int8_role quantizer_role(const graph *g, const deputy_node *node);
/* The constant that `t` is, or is widened from, if that is a float; else DEPUTY_NO_TENSOR. */
int32_t quantizer_float_constant(const graph *g, int32_t t);
/* Whether the node's input i is a float that it computes with, other than weights and a bias. */
bool quantizer_is_operand(const graph *g, const deputy_node *node, uint32_t i);

/* For a node of the region, whatever the calibration says. */
bool quantizer_could_take(const quantizer *q, const deputy_node *node);
/* For a node of any graph that was made from the region. It is FORM_FLOAT if `q` is NULL. */
int8_form quantizer_form(const quantizer *q, const graph *g, const deputy_node *node);

#endif
