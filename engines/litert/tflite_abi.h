/* The parts of LiteRT's classic C ABI that Deputy touches, as they have been since 2.14. No package
 * ships the headers. Fields that Deputy never uses are there only to keep the others in place. */
#ifndef DEPUTY_LITERT_TFLITE_ABI_H
#define DEPUTY_LITERT_TFLITE_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum TfLiteStatus { TFLITE_OK = 0, TFLITE_ERROR = 1 } TfLiteStatus;

enum { TFLITE_CUSTOM_CODE = 32, TFLITE_DELEGATE_CODE = 51 };
enum { TFLITE_DENSE = 0, TFLITE_SPARSE_CSR = 1 }; /* A dimension's format */
enum { TFLITE_RESOURCE = 14 };                    /* A tensor's type */
enum {
    TFLITE_CONSTANT = 1,
    TFLITE_IN_ARENA = 2,
    TFLITE_DYNAMIC = 4,
    TFLITE_PERSISTENT_CONSTANT = 5
};                                                    /* A tensor's allocation_type */
enum { TFLITE_NOT_QUANTIZED = 0, TFLITE_AFFINE = 1 }; /* A tensor's quantization_type */
enum { TFLITE_ALLOW_DYNAMIC_TENSORS = 1 };            /* A delegate's flags */

typedef struct TfLiteContext TfLiteContext;
typedef struct TfLiteDelegate TfLiteDelegate;

typedef struct TfLiteIntArray {
    int size;
    int data[];
} TfLiteIntArray;

typedef struct TfLiteFloatArray {
    int size;
    float data[];
} TfLiteFloatArray;

typedef struct TfLiteAffineQuantization {
    TfLiteFloatArray *scale;
    TfLiteIntArray *zero_point;
    int32_t quantized_dimension;
} TfLiteAffineQuantization;

typedef struct TfLiteDimensionMetadata {
    int format;
    int dense_size;
    TfLiteIntArray *array_segments, *array_indices;
} TfLiteDimensionMetadata;

typedef struct TfLiteSparsity {
    TfLiteIntArray *traversal_order, *block_map;
    TfLiteDimensionMetadata *dim_metadata;
    int dim_metadata_size;
} TfLiteSparsity;

typedef struct TfLiteTensor {
    int type;
    void *data;
    TfLiteIntArray *dims;
    float scale;
    int32_t zero_point;
    int allocation_type;
    size_t bytes;
    const void *allocation;
    const char *name;
    TfLiteDelegate *delegate;
    int buffer_handle;
    bool data_is_stale;
    bool is_variable;
    struct {
        int type;
        void *params;
    } quantization;
    const TfLiteSparsity *sparsity;
    const TfLiteIntArray *dims_signature;
} TfLiteTensor;

typedef struct TfLiteNode {
    TfLiteIntArray *inputs, *outputs, *intermediates, *temporaries;
    void *user_data;
    void *builtin_data;
    const void *custom_initial_data;
    int custom_initial_data_size;
    TfLiteDelegate *delegate;
    bool might_have_side_effect;
} TfLiteNode;

typedef struct TfLiteRegistration {
    void *(*init)(TfLiteContext *context, const char *buffer, size_t length);
    void (*free)(TfLiteContext *context, void *user_data);
    TfLiteStatus (*prepare)(TfLiteContext *context, TfLiteNode *node);
    TfLiteStatus (*invoke)(TfLiteContext *context, TfLiteNode *node);
    void *profiling_string;
    int32_t builtin_code;
    const char *custom_name;
    int version;
    void *registration_external;
    void *async_kernel;
    uint64_t inplace_operator;
} TfLiteRegistration;

typedef struct TfLiteDelegateParams {
    TfLiteDelegate *delegate;
    TfLiteIntArray *nodes_to_replace, *input_tensors, *output_tensors;
} TfLiteDelegateParams;

typedef TfLiteStatus tflite_replace(TfLiteContext *context, TfLiteRegistration registration,
                                    const TfLiteIntArray *nodes, TfLiteDelegate *delegate);

/* Only the beginning is declared, since the host makes every context that it uses. */
#define TFLITE_LITERT_BUFFERS 4 /* The kind of external context that only a CompiledModel has. */

struct TfLiteContext {
    size_t tensors_size;
    TfLiteStatus (*GetExecutionPlan)(TfLiteContext *context, TfLiteIntArray **out_plan);
    TfLiteTensor *tensors; /* Moves whenever a kernel adds a tensor. */
    void *impl;
    /* Takes `dims`, which comes from malloc. */
    TfLiteStatus (*ResizeTensor)(TfLiteContext *context, TfLiteTensor *tensor,
                                 TfLiteIntArray *dims);
    void (*ReportError)(TfLiteContext *context, const char *format, ...);
    TfLiteStatus (*AddTensors)(TfLiteContext *context, int count, int *out_first);
    TfLiteStatus (*GetNodeAndRegistration)(TfLiteContext *context, int index, TfLiteNode **out_node,
                                           TfLiteRegistration **out_registration);
    tflite_replace *ReplaceNodeSubsetsWithDelegateKernels;
    int recommended_num_threads;
    void *(*GetExternalContext)(TfLiteContext *context, int kind); /* NULL for an unknown kind. */
    void *SetExternalContext;
    bool allow_fp32_relax_to_fp16;
    void *profiler;
    void *micro_only[5];
    /* What it gives lasts until it is called again. */
    TfLiteStatus (*PreviewDelegatePartitioning)(TfLiteContext *context, const TfLiteIntArray *nodes,
                                                TfLiteDelegateParams **out_partitions,
                                                int *out_count);
    void *tensor_getters[2];
    TfLiteStatus (*GetModelMetadata)(const TfLiteContext *context, const char *name,
                                     const char **out_data, size_t *out_bytes);
    /* Between these two, another subgraph's context offers what a delegate may call. */
    TfLiteStatus (*AcquireSubgraphContext)(TfLiteContext *context, int subgraph,
                                           TfLiteContext **out);
    TfLiteStatus (*ReleaseSubgraphContext)(TfLiteContext *context, int subgraph);
};

typedef struct TfLiteOpaqueDelegateBuilder {
    void *data;
    TfLiteStatus (*Prepare)(TfLiteContext *context, TfLiteDelegate *delegate, void *data);
    void *buffer_handle_calls[3];
    int64_t flags;
} TfLiteOpaqueDelegateBuilder;

struct TfLiteDelegate {
    void *data;
    TfLiteStatus (*Prepare)(TfLiteContext *context, TfLiteDelegate *delegate);
    void *buffer_handle_calls[3];
    int64_t flags;
    TfLiteOpaqueDelegateBuilder *opaque_delegate_builder; /* Counts only if Prepare is NULL. */
};

/* What a delegate's library exports, as tflite_plugin_create_delegate and ..._destroy_delegate. */
typedef TfLiteDelegate *tflite_plugin_create(char **keys, char **values, size_t count,
                                             void (*report)(const char *message));
typedef void tflite_plugin_destroy(TfLiteDelegate *delegate);

#if UINTPTR_MAX == UINT64_MAX
_Static_assert(sizeof(TfLiteTensor) == 112 && offsetof(TfLiteTensor, is_variable) == 77 &&
                   offsetof(TfLiteTensor, dims_signature) == 104,
               "TfLiteTensor");
_Static_assert(sizeof(TfLiteNode) == 80 && offsetof(TfLiteNode, builtin_data) == 40, "TfLiteNode");
_Static_assert(sizeof(TfLiteRegistration) == 88 && offsetof(TfLiteRegistration, version) == 56,
               "TfLiteRegistration");
_Static_assert(offsetof(TfLiteContext, recommended_num_threads) == 72 &&
                   offsetof(TfLiteContext, PreviewDelegatePartitioning) == 152 &&
                   sizeof(TfLiteContext) == 200,
               "TfLiteContext");
_Static_assert(sizeof(TfLiteDelegate) == 56 && offsetof(TfLiteDelegate, flags) == 40,
               "TfLiteDelegate");
#endif

#endif
