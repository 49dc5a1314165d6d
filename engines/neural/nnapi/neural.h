/* A backend for TFLite slices over either API of api.h. A dialect supplies what differs. */
#ifndef DEPUTY_NEURAL_NNAPI_NEURAL_H
#define DEPUTY_NEURAL_NNAPI_NEURAL_H

#include "neural/folder.h"
#include "neural/model.h"
#include "neural/nnapi/api.h"

/* Calls a member of the API, and turns its result into a status and a message. */
#define NN_CALL(n, member, ...) driver_check(&(n)->driver, (n)->api.member(__VA_ARGS__), #member)

typedef struct neural neural;

/* A compiled slice, as far as a dialect is concerned. */
typedef struct nn_network {
    const neural *neural;
    nn_model *model; /* Only if it was restored. */
    void *held;      /* What it was restored from, which is freed after it. */
    nn_compilation *compilation;
    nn_folder folder;
} nn_network;

typedef struct nn_dialect {
    nn_names names;
    const char *const *preferences; /* The list ends with NULL. */
    bool reuses_executions;
    bool wants_dma_bufs; /* Its rules allow no other shared memory. */

    /* Fills in the version, and fails if the library will not do. */
    deputy_status (*identify)(neural *n);
    nn_device_facts (*describe)(const neural *n, const nn_device *device, const char *name);
    /* Just before a compilation is finished, and just after. The second may be NULL. */
    deputy_status (*prepare)(nn_network *network);
    deputy_status (*store)(nn_network *network);
    /* Makes the model and the compilation from the folder. If NULL, or unless neural_restores, a
     * load compiles again, with the folder as it was saved. */
    deputy_status (*restore)(nn_network *network);
    /* The bytes that a port takes in shared memory. If NULL, that is its tensor's size. */
    size_t (*padded_bytes)(const nn_network *network, bool is_output, uint32_t port);
} nn_dialect;

struct neural {
    nn_driver driver;
    const nn_dialect *dialect;
    nn_api api;
    const nn_device *devices[NN_MAX_DEVICES]; /* Only the devices in use are here. */

    int32_t preference, priority; /* A priority of 0 is not set. */
    bool shares_memory, shares_memfds;
};

/* Whether the result says that the same call may succeed in a moment. */
bool neural_is_transient(const neural *n, int result);

/* A restored network takes no preference or priority, so it serves only with the usual ones. */
bool neural_restores(const neural *n);
/* Has the library keep its own cache of an unfinished compilation in the network's folder. */
deputy_status neural_use_cache(nn_network *w);

/* The functions of a backend's table. */
deputy_status neural_open(const nn_dialect *dialect, const deputy_open_arguments *arguments,
                          void **out_backend);
deputy_status neural_compile(void *backend, const deputy_slice *slice, void **out_compiled);
deputy_status neural_run(void *compiled, deputy_call *call);
void neural_release(void *compiled);
deputy_status neural_save(void *compiled, void **out_blob, size_t *out_bytes);
deputy_status neural_load(void *backend, const deputy_slice *slice, const void *blob, size_t bytes,
                          void **out_compiled);

#define NEURAL_SLOTS                                                                               \
    .close = driver_close, .capabilities = driver_capabilities, .accept = model_accept,            \
    .compile = neural_compile, .run = neural_run, .release = neural_release, .save = neural_save,  \
    .load = neural_load

#endif
