/* A backend for TFLite slices over either API of api.h. A dialect supplies what differs. */
#ifndef DEPUTY_NEURAL_NEURAL_H
#define DEPUTY_NEURAL_NEURAL_H

#include "neural/api.h"

#include <private/macros.h>

#define NN_MAX_DEVICES 16
#define NN_PATH_SIZE 1024

/* Calls a member of the API, and turns its result into a status and a message. */
#define NN_CALL(n, member, ...) neural_check(n, (n)->api.member(__VA_ARGS__), #member)

typedef struct neural neural;

/* A compiled slice, as far as a dialect is concerned. */
typedef struct nn_network {
    const neural *neural;
    nn_model *model; /* Only if it was restored. */
    void *held;      /* What it was restored from, which is freed after it. */
    nn_compilation *compilation;
    char folder[NN_PATH_SIZE]; /* Its own. The files in it are what is saved and loaded. */
} nn_network;

typedef struct nn_device_facts {
    deputy_device_kind kind;
    const char *version; /* Or NULL. */
    bool stands_alone;   /* Unless the user names devices, no other kind is used beside it. */
} nn_device_facts;

typedef struct nn_dialect {
    const char *prefix;
    const char *const *libraries; /* In the order of search. All lists end with NULL. */
    const char *const *results;   /* By code. */
    const char *const *preferences;
    const char *fix; /* For a library that is missing or too old. */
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
    const deputy_core *core;
    const nn_dialect *dialect;
    void *library;
    char library_name[256];
    nn_api api;
    char version[128];

    const nn_device *devices[NN_MAX_DEVICES]; /* Only the devices in use are here. */
    uint32_t device_count;
    deputy_device_kind device_kind;
    char device_names[128];
    char listing[900]; /* Of every device, as the items of a JSON array. */

    int32_t preference, priority; /* A priority of 0 is not set. */
    bool shares_memory, shares_memfds;
};

deputy_status neural_check(const neural *n, int result, const char *what);
/* Whether the result says that the same call may succeed in a moment. */
bool neural_is_transient(const neural *n, int result);
/* The library's function of this name, after the dialect's prefix; or NULL. */
void *neural_symbol(const neural *n, const char *name);
/* Likewise, but its absence is a failure that names the version and the fix. */
deputy_status neural_require(const neural *n, const char *name, void *out_function);

/* A restored network takes no preference or priority, so it serves only with the usual ones. */
bool neural_restores(const neural *n);
/* Has the library keep its own cache of an unfinished compilation in the network's folder. */
deputy_status neural_use_cache(nn_network *w);

/* Whole files in a network's folder. The caller frees what is read. */
deputy_status neural_write_file(const nn_network *w, const char *name, const void *data,
                                size_t bytes);
deputy_status neural_read_file(const nn_network *w, const char *name, void **out,
                               size_t *out_bytes);

/* The functions of a backend's table. */
deputy_status neural_open(const nn_dialect *dialect, const deputy_open_arguments *arguments,
                          void **out_backend);
void neural_close(void *backend);
deputy_status neural_capabilities(void *backend, deputy_capabilities *out);
deputy_status neural_accept(void *backend, const deputy_slice *slice, deputy_verdict *out);
deputy_status neural_compile(void *backend, const deputy_slice *slice, void **out_compiled);
deputy_status neural_run(void *compiled, deputy_call *call);
void neural_release(void *compiled);
deputy_status neural_save(void *compiled, void **out_blob, size_t *out_bytes);
deputy_status neural_load(void *backend, const deputy_slice *slice, const void *blob, size_t bytes,
                          void **out_compiled);

#define NEURAL_SLOTS                                                                               \
    .close = neural_close, .capabilities = neural_capabilities, .accept = neural_accept,           \
    .compile = neural_compile, .run = neural_run, .release = neural_release, .save = neural_save,  \
    .load = neural_load

#endif
