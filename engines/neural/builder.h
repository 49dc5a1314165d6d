/* Puts a graph's tensors and new ones into a model of an API, as operands and operations. */
#ifndef DEPUTY_NEURAL_BUILDER_H
#define DEPUTY_NEURAL_BUILDER_H

#include "neural/driver.h"

typedef struct nn_builder {
    const nn_driver *driver;
    const deputy_graph *graph;
    void *model;             /* The family knows its type. */
    struct nn_block *blocks; /* Values that the model points to. */
    uint32_t operand_count, operation_count;
    struct nn_slot {
        uint32_t operand;            /* 1 more than its number, or 0 until it is added. */
        const deputy_tensor *packed; /* The constant that a DEQUANTIZE makes it from. */
    } * slots;                       /* For each tensor. */
    const char *parameter;           /* What was at fault in a refusal, or NULL. */
} nn_builder;

/* How one family of APIs makes a model. A refusal is DEPUTY_UNSUPPORTED. */
typedef struct nn_family {
    uint32_t max_rank;
    deputy_status (*create_model)(nn_builder *b);
    void (*free_model)(nn_builder *b);
    /* Adds the model's next operand. Its shape has a rank from 1 to `max_rank`. */
    deputy_status (*add_tensor)(nn_builder *b, const deputy_tensor *tensor, uint32_t *out);
    deputy_status (*add_node)(nn_builder *b, const deputy_node *node);
    deputy_status (*finish)(nn_builder *b, int mode, const uint32_t *inputs, uint32_t input_count,
                            const uint32_t *outputs, uint32_t output_count);
    /* Sets `out` if the devices take every operation of the finished model. */
    deputy_status (*ask_devices)(nn_builder *b, int mode, bool *out);
} nn_family;

/* Close the builder even if opening fails, and only after whatever was compiled from its model. */
deputy_status builder_open(const nn_driver *d, const deputy_graph *graph, nn_builder *out);
void builder_close(nn_builder *b);

/* Replaces the builder's model with an empty one. */
deputy_status builder_begin(nn_builder *b);

#define REFUSE(b, at_fault, ...)                                                                   \
    ((b)->parameter = (at_fault), (b)->driver->core->fail(DEPUTY_UNSUPPORTED, __VA_ARGS__),        \
     DEPUTY_UNSUPPORTED)

/* The constant that this node only unpacks, or NULL if the node needs an operation. */
const deputy_tensor *builder_packed_source(const nn_builder *b, const deputy_node *node);

/* Zeroed, and freed with the model. NULL, with a message, if out of memory. */
void *builder_allocate(nn_builder *b, size_t bytes);
/* The operand for one of the graph's tensors. */
deputy_status builder_tensor(nn_builder *b, int32_t t, uint32_t *out);
/* A new operand. Any data of over 128 bytes must last as long as the model. */
deputy_status builder_new_tensor(nn_builder *b, const deputy_tensor *tensor, uint32_t *out);
/* One of the graph's tensors, with its data even if a DEQUANTIZE computes that. */
deputy_status builder_unpack(nn_builder *b, int32_t t, deputy_tensor *out);
/* A constant list of int32. */
deputy_status builder_shape(nn_builder *b, const deputy_shape *shape, uint32_t *out);

#endif
