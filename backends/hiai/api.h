/* The part of OpenHarmony's Neural Network Runtime that Deputy calls, as of API level 12. No
 * package has its headers, which are in openharmony/ai_neural_network_runtime (Apache-2.0). */
#ifndef DEPUTY_HIAI_API_H
#define DEPUTY_HIAI_API_H

#include <deputy/backend.h>

typedef struct oh_model oh_model;
typedef struct oh_compilation oh_compilation;
typedef struct oh_executor oh_executor;
typedef struct oh_description oh_description;
typedef struct oh_quantization oh_quantization;
typedef struct oh_tensor oh_tensor;

enum { OH_OPERATION_FORBIDDEN = 4, OH_UNAVALIDABLE_DEVICE = 7, OH_UNAVAILABLE_DEVICE = 14 };
enum { OH_DEVICE_GPU = 2, OH_DEVICE_ACCELERATOR = 3 };
enum { OH_FORMAT_NONE = 0, OH_FORMAT_NHWC = 2 };
enum { OH_BOOL = 1, OH_INT8 = 2, OH_INT32 = 4, OH_INT64 = 5, OH_FLOAT32 = 11 };

/* An empty one must have no pointer. */
typedef struct oh_indexes {
    const uint32_t *data;
    uint32_t count;
} oh_indexes;

/* All that give an int give 0 on success. A pointer that one of them fills in must be NULL before.
 * Each `destroy` sets its pointer to NULL. */
typedef struct oh_api {
    int (*device_ids)(const size_t **out, uint32_t *out_count);
    int (*device_name)(size_t device, const char **out);
    int (*device_type)(size_t device, int *out);

    oh_description *(*description_create)(void);
    int (*description_destroy)(oh_description **);
    int (*set_data_type)(oh_description *, int type);
    int (*set_shape)(oh_description *, const int32_t *dims, size_t rank);
    int (*set_format)(oh_description *, int format);
    int (*byte_size)(const oh_description *, size_t *out);

    oh_quantization *(*quantization_create)(void);
    int (*quantization_destroy)(oh_quantization **);
    int (*set_scales)(oh_quantization *, const double *, size_t count);
    int (*set_zero_points)(oh_quantization *, const int32_t *, size_t count);
    int (*set_bits)(oh_quantization *, const uint32_t *, size_t count);

    /* A model copies all that it is given. */
    oh_model *(*model_create)(void);
    void (*model_destroy)(oh_model **);
    int (*add_tensor)(oh_model *, const oh_description *);
    int (*set_data)(oh_model *, uint32_t tensor, const void *data, size_t bytes);
    int (*set_quantization)(oh_model *, uint32_t tensor, oh_quantization *);
    int (*set_role)(oh_model *, uint32_t tensor, int role);
    int (*add_operation)(oh_model *, int code, const oh_indexes *parameters,
                         const oh_indexes *inputs, const oh_indexes *outputs);
    int (*specify)(oh_model *, const oh_indexes *inputs, const oh_indexes *outputs);
    int (*model_finish)(oh_model *);
    int (*available)(oh_model *, size_t device, const bool **out, uint32_t *out_count);

    /* The setters only take note. It is `build` that finds what the device lacks. */
    oh_compilation *(*compilation_create)(const oh_model *);
    oh_compilation *(*compilation_from_cache)(void);
    void (*compilation_destroy)(oh_compilation **);
    int (*set_device)(oh_compilation *, size_t device);
    int (*set_cache)(oh_compilation *, const char *folder,
                     uint32_t version); /* It keeps `folder`. */
    int (*set_performance)(oh_compilation *, int mode);
    int (*set_priority)(oh_compilation *, int priority);
    int (*enable_float16)(oh_compilation *, bool enable);
    int (*build)(oh_compilation *);

    oh_executor *(*executor_create)(oh_compilation *);
    void (*executor_destroy)(oh_executor **);
    /* Each pair is for the inputs, and then for the outputs. */
    int (*port_count[2])(const oh_executor *, size_t *out);
    oh_description *(*describe_port[2])(const oh_executor *, size_t port);
    int (*run)(oh_executor *, oh_tensor **inputs, size_t input_count, oh_tensor **outputs,
               size_t output_count);

    oh_tensor *(*tensor_create)(size_t device, oh_description *);
    int (*tensor_destroy)(oh_tensor **);
    void *(*tensor_data)(const oh_tensor *);
} oh_api;

/* From HarmonyOS's libhiai_foundation.so. */
enum { HIAI_DEVICE_NPU = 0, HIAI_FALLBACK_DISABLED = 1 };

typedef struct hiai_foundation {
    int (*set_device_order)(oh_compilation *, int *devices, size_t count);
    int (*set_fallback)(oh_compilation *, int mode);
} hiai_foundation;

#endif
