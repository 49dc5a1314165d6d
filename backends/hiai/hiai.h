/* Huawei's NPUs, through OpenHarmony's Neural Network Runtime. */
#ifndef DEPUTY_HIAI_HIAI_H
#define DEPUTY_HIAI_HIAI_H

#include "api.h"

#include "neural/lowering.h"

/* Calls a member of the API, and turns its result into a status and a message. */
#define OH_CALL(h, member, ...) driver_check(&(h)->driver, (h)->api.member(__VA_ARGS__), #member)

/* What a compilation asks for. A device may lack any of these, and then refuses to build. */
typedef struct hiai_wishes {
    bool float16, cache;
    int32_t performance, priority; /* 0 asks for nothing. */
} hiai_wishes;

typedef struct hiai {
    nn_driver driver;
    oh_api api;
    hiai_foundation foundation; /* It is zeroed unless the device is one of HiAI's. */
    size_t device;
    hiai_wishes granted;
} hiai;

static inline const hiai *hiai_of(const nn_builder *b)
{
    return (const hiai *)b->driver;
}

/* A constructor of the API has given NULL, which is all that it tells. */
static inline deputy_status hiai_made(const hiai *h, const void *object, const char *what)
{
    if (!object)
        h->driver.core->fail(DEPUTY_FAILED, "OH_NN made no %s", what);
    return object ? DEPUTY_OK : DEPUTY_FAILED;
}

/* ---- operands.c ---- */

#define MAX_PARAMETERS 8

/* An operation's attributes, each of which is a constant tensor with a role. */
typedef struct parameters {
    uint32_t operands[MAX_PARAMETERS];
    uint32_t count;
} parameters;

/* `type` is bool, int8, int32, int64 or float32, as the role demands. */
deputy_status operands_add_parameter(nn_builder *b, int role, deputy_type type,
                                     const double *values, uint32_t count, parameters *list);
/* `list` may be NULL. */
deputy_status operands_add_operation(nn_builder *b, int code, const parameters *list,
                                     oh_indexes inputs, oh_indexes outputs);
/* The API quantises only to signed levels. This turns uint8 into those, and back. */
void operands_flip_signs(void *to, const void *from, size_t count);

/* These, ops_lower_node and compilation_ask_device are for nn_family. */
deputy_status operands_open_model(nn_builder *b);
void operands_close_model(nn_builder *b);
deputy_status operands_add_tensor(nn_builder *b, const deputy_tensor *tensor, uint32_t *out);
deputy_status operands_finish_model(nn_builder *b, int mode, const uint32_t *inputs,
                                    uint32_t input_count, const uint32_t *outputs,
                                    uint32_t output_count);

/* ---- ops.c ---- */

deputy_status ops_lower_node(nn_builder *b, const deputy_node *node);

/* ---- compilation.c ---- */

/* Compiles the model, or without one loads what `folder` holds. With a NULL `folder` there is no
 * cache. Destroy `*out` in any case, unless it is NULL. */
deputy_status compilation_build(const hiai *h, const oh_model *model, int mode, const char *folder,
                                oh_compilation **out);
deputy_status compilation_ask_device(nn_builder *b, int mode, bool *out);
/* Sets `h->granted`. It fails if the device lacks a performance mode or a priority that is wanted.
 */
deputy_status compilation_find_wishes(hiai *h, hiai_wishes wanted);

/* ---- slice.c: functions of the backend's table ---- */

deputy_status slice_compile(void *backend, const deputy_slice *slice, void **out_compiled);
deputy_status slice_load(void *backend, const deputy_slice *slice, const void *blob, size_t bytes,
                         void **out_compiled);
deputy_status slice_save(void *compiled, void **out_blob, size_t *out_bytes);
deputy_status slice_run(void *compiled, deputy_call *call);
void slice_release(void *compiled);

#endif
