/* LiteRT as an engine: libLiteRt.so, or the classic TfLite* C library, opened at run time.
 * A model serves one thread at a time; different models may load and run at once. */
#ifndef DEPUTY_LITERT_LITERT_H
#define DEPUTY_LITERT_LITERT_H

#include "litert/tflite_abi.h"

#include <deputy/backend.h>

/* ---- Tensors and kernels -------------------------------------------------------------------- */

deputy_type litert_type(int tflite_type);
/* A rank above the limit comes out as an open one. */
deputy_shape litert_shape(const TfLiteIntArray *dims);
/* The reverse, in which an open rank counts as 0. The caller frees it. NULL if memory is short. */
TfLiteIntArray *litert_dims(const deputy_shape *shape);
/* Borrows the name, the quantisation and a constant's data. `index` is left at 0. Any quantisation
 * but a scale and a zero point for the tensor, or for each channel, is left out. */
deputy_tensor litert_describe(const TfLiteTensor *tensor);

/* Whether this stands in for a custom op that the interpreter has found no kernel for. */
bool litert_is_unresolved(const TfLiteRegistration *kernel);

/* Within a delegate's Prepare: the subgraph's index in its model, or -1 if LiteRT will not say. */
int litert_subgraph_index(TfLiteContext *context);

/* ---- The library ---------------------------------------------------------------------------- */

typedef struct litert litert;

/* Finds the library (`named` may be NULL), checks its version and has it compute a known answer. */
deputy_status litert_open(const deputy_core *core, const char *named, litert **out);
void litert_close(litert *library);                /* Unload its models first. NULL is allowed. */
const char *litert_version(const litert *library); /* "LiteRT, ABI 1.7.0" */

bool litert_has_reference_kernels(const litert *library); /* The classic C API offers none. */

/* Before any model is loaded: finds LiteRT's GPU accelerator, or takes the one that is named. */
deputy_status litert_add_gpu(litert *library, const char *named);

#define LITERT_XNNPACK_ONLY_OP "Convolution2DTransposeBias"
bool litert_has_custom_op(const char *name); /* Only pure functions count. */

/* ---- Models --------------------------------------------------------------------------------- */

typedef struct litert_model litert_model;

typedef enum litert_kernels {
    LITERT_XNNPACK,     /* With the built-in kernels for whatever it leaves. */
    LITERT_BUILTIN,     /* Some builds of the classic library add XNNPACK all the same. */
    LITERT_GPU_FLOAT32, /* These two need litert_add_gpu, and take the place of a delegate. */
    LITERT_GPU_FLOAT16,
} litert_kernels;

/* Reads a value of the option cpu.kernels. */
deputy_status litert_read_kernels(const deputy_core *core, const char *value, bool *out_is_builtin);

/* Gives the kernel for a custom op, or NULL. A library of them exports it as LITERT_CUSTOM_OPS. */
typedef const TfLiteRegistration *litert_custom_ops(const char *name);
#define LITERT_CUSTOM_OPS "deputy_custom_op"

typedef struct litert_settings {
    int threads;
    litert_kernels kernels;
    bool prefers_reference;   /* With LITERT_BUILTIN: the reference kernels, if there are any. */
    TfLiteDelegate *delegate; /* Or NULL. It chooses its nodes first, and must outlive the model. */
    litert_custom_ops *custom_ops; /* Or NULL. It supplies kernels that the library lacks. */
    /* One pool of threads for all the library's models that ask for it, which must then never load,
     * run or unload at the same time. A model that unpacks constants must not ask: XNNPACK keeps
     * those results beside the pool, and the next model's would replace them. */
    bool shares_threads;
    /* Or NULL. A buffer that ends with its page is copied, unless this vouches for the next one. */
    bool (*is_padded)(const void *data, size_t bytes);
    bool lists_signatures;
    const char
        *signature; /* With `lists_signatures`: the one to run, or NULL for the main subgraph. */
} litert_settings;

/* `bytes` is a .tflite file, aligned to 16, that outlives the model. DEPUTY_INVALID if it is not
 * one, and DEPUTY_UNSUPPORTED, with the cause, if this library cannot load it. */
deputy_status litert_load(litert *library, const void *bytes, size_t size,
                          const litert_settings *settings, litert_model **out);
void litert_unload(litert_model *model); /* NULL is allowed. */

typedef struct litert_named_port {
    const char *name;
    int tensor;
} litert_named_port;

/* It lasts as long as the model. */
typedef struct litert_signature {
    const char *name;
    int subgraph;
    uint32_t input_count, output_count;
    litert_named_port
        *ports;      /* The inputs and then the outputs, each in the order of their names. */
    size_t position; /* Among the library's own. */
} litert_signature;

/* The first gives NULL past the last, and the second if the model runs its main subgraph. */
const litert_signature *litert_signature_at(const litert_model *model, uint32_t index);
const litert_signature *litert_chosen_signature(const litert_model *model);
/* As litert_input. It gives NULL if the port names no tensor that can be seen. */
const TfLiteTensor *litert_signature_tensor(const litert_model *model, const litert_signature *s,
                                            uint32_t port);

/* These are the chosen signature's ports, or else the main subgraph's, in its order. A tensor is
 * valid until the model's next call; its name and its quantisation last as long as the model. */
uint32_t litert_input_count(const litert_model *model);
uint32_t litert_output_count(const litert_model *model);
const TfLiteTensor *litert_input(const litert_model *model, uint32_t input);
const TfLiteTensor *litert_output(const litert_model *model, uint32_t output);
/* The index in its subgraph of a port's tensor. The outputs follow the inputs. */
int litert_port_index(const litert_model *model, uint32_t port);

/* Whether the model has variables, resources or unknown custom ops, which may carry over from call
 * to call. */
bool litert_is_stateful(const litert_model *model);

/* Takes on the shapes of `inputs`, or keeps its own if that is NULL, and works out the outputs'. */
deputy_status litert_resize(litert_model *model, const deputy_buffer *inputs);
/* Whether litert_resize met a shape that depends on values, so that the outputs' are guesses. */
bool litert_is_dynamic(const litert_model *model);

/* Resizes if need be, and runs. Buffers may have any alignment and need no padding. An output with
 * NULL data comes from the call's `allocate`; one that is too small fails the call. Every output's
 * shape is set. */
deputy_status litert_run(litert_model *model, deputy_call *call);

#endif
