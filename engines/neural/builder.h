/* Puts a graph's tensors and new ones into a model of the API, as operands and operations. */
#ifndef DEPUTY_NEURAL_BUILDER_H
#define DEPUTY_NEURAL_BUILDER_H

#include "neural/neural.h"

enum { MODE_RELAXED, MODE_FLOAT };

typedef struct nn_builder {
    const neural *neural;
    const deputy_graph *graph;
    nn_model *model;
    struct nn_block *blocks; /* Values that the model points to. */
    uint32_t operand_count, operation_count;
    struct nn_slot {
        uint32_t operand;            /* 1 more than its number, or 0 until it is added. */
        const deputy_tensor *packed; /* The constant that a DEQUANTIZE makes it from. */
    } * slots;                       /* For each tensor. */
    const char *parameter;           /* What was at fault in a refusal, or NULL. */
} nn_builder;

/* Close the builder even if opening fails, and only after whatever was compiled from its model. */
deputy_status builder_open(const neural *n, const deputy_graph *graph, nn_builder *out);
void builder_close(nn_builder *b);

/* Replaces the builder's model with an empty one. */
deputy_status builder_begin(nn_builder *b);

#define REFUSE(b, at_fault, ...)                                                                   \
    ((b)->parameter = (at_fault), (b)->neural->core->fail(DEPUTY_UNSUPPORTED, __VA_ARGS__),        \
     DEPUTY_UNSUPPORTED)

/* The constant that this node only unpacks, or NULL if the node needs an operation. */
const deputy_tensor *builder_packed_source(const nn_builder *b, const deputy_node *node);

/* Zeroed, and freed with the model. NULL, with a message, if out of memory. */
void *builder_allocate(nn_builder *b, size_t bytes);
/* The operand for one of the graph's tensors. */
deputy_status builder_tensor(nn_builder *b, int32_t t, uint32_t *out);
/* A new operand. Any data must last as long as the model. */
deputy_status builder_new_tensor(nn_builder *b, const deputy_tensor *tensor, uint32_t *out);
/* One of the graph's tensors, with its data even if a DEQUANTIZE computes that. */
deputy_status builder_unpack(nn_builder *b, int32_t t, deputy_tensor *out);
deputy_status builder_scalar(nn_builder *b, enum nn_operand_code code, double value, uint32_t *out);
deputy_status builder_shape(nn_builder *b, const deputy_shape *shape, uint32_t *out);
deputy_status builder_operation(nn_builder *b, int32_t code, uint32_t input_count,
                                const uint32_t *inputs, uint32_t output_count,
                                const uint32_t *outputs);

#endif
