/* What Android's NNAPI and MediaTek's Neuron adapter have in common. Their functions differ in a
 * prefix; their operands, operations and structs have the same numbers and layouts. The sources are
 * LiteRT's NeuralNetworksTypes.h (Apache-2.0) and ExecuTorch's NeuronAdapter.h (BSD). */
#ifndef DEPUTY_NEURAL_NNAPI_API_H
#define DEPUTY_NEURAL_NNAPI_API_H

#include <deputy/backend.h>

typedef struct nn_model nn_model;
typedef struct nn_compilation nn_compilation;
typedef struct nn_execution nn_execution;
typedef struct nn_memory nn_memory;
typedef struct nn_device nn_device;

enum nn_operand_code {
    NN_FLOAT32 = 0,
    NN_INT32 = 1,
    NN_TENSOR_FLOAT32 = 3,
    NN_TENSOR_INT32 = 4,
    NN_TENSOR_QUANT8_ASYMM = 5,
    NN_BOOL = 6,
    NN_TENSOR_QUANT8_SYMM_PER_CHANNEL = 11,
    NN_TENSOR_QUANT8_ASYMM_SIGNED = 14,
};

/* Runs of names that both have in the same order. */
#define NN_PREFERENCES "low_power", "fast_single_answer", "sustained_speed"
#define NN_GRAVE_RESULTS .no_memory = "OUT_OF_MEMORY", .reset = "DEAD_OBJECT"
#define NN_LATER_RESULTS                                                                           \
    "OUTPUT_INSUFFICIENT_SIZE", "UNAVAILABLE_DEVICE", "MISSED_DEADLINE_TRANSIENT",                 \
        "MISSED_DEADLINE_PERSISTENT", "RESOURCE_EXHAUSTED_TRANSIENT",                              \
        "RESOURCE_EXHAUSTED_PERSISTENT", "DEAD_OBJECT"

typedef struct nn_operand_type {
    int32_t code;
    uint32_t rank;
    const uint32_t *dims;
    float scale;
    int32_t zero_point;
} nn_operand_type;

typedef struct nn_channel_scales {
    uint32_t axis, count;
    const float *scales;
} nn_channel_scales;

/* All that give an int give 0 on success. */
typedef struct nn_api {
    int (*device_count)(uint32_t *out);
    int (*device_at)(uint32_t index, nn_device **out);
    int (*device_name)(const nn_device *, const char **out);

    int (*model_create)(nn_model **out);
    void (*model_free)(nn_model *);
    int (*add_operand)(nn_model *, const nn_operand_type *);
    /* It keeps the pointer to a value of over 128 bytes. */
    int (*set_value)(nn_model *, int32_t operand, const void *value, size_t bytes);
    int (*set_channel_scales)(nn_model *, int32_t operand, const nn_channel_scales *);
    int (*add_operation)(nn_model *, int32_t code, uint32_t input_count, const uint32_t *inputs,
                         uint32_t output_count, const uint32_t *outputs);
    int (*identify)(nn_model *, uint32_t input_count, const uint32_t *inputs, uint32_t output_count,
                    const uint32_t *outputs);
    int (*allow_float16)(nn_model *, bool allow);
    int (*model_finish)(nn_model *);
    int (*supported)(const nn_model *, const nn_device *const *, uint32_t count, bool *out);

    int (*compilation_create)(nn_model *, const nn_device *const *, uint32_t count,
                              nn_compilation **out);
    void (*compilation_free)(nn_compilation *);
    int (*set_preference)(nn_compilation *, int32_t preference);
    int (*set_priority)(nn_compilation *, int priority); /* NULL before Android 11. */
    int (*compilation_finish)(nn_compilation *);

    int (*memory_create)(size_t bytes, int protection, int descriptor, size_t offset,
                         nn_memory **out);
    void (*memory_free)(nn_memory *);

    int (*execution_create)(nn_compilation *, nn_execution **out);
    void (*execution_free)(nn_execution *);
    /* Each pair is for an input, and then for an output. */
    int (*bind[2])(nn_execution *, int32_t port, const nn_operand_type *, void *data, size_t bytes);
    int (*bind_memory[2])(nn_execution *, int32_t port, const nn_operand_type *, const nn_memory *,
                          size_t offset, size_t bytes);
    int (*compute)(nn_execution *);
} nn_api;

#endif
