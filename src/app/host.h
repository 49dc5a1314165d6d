/* What deputy.h asks of a host. Each has a file of its own. */
#ifndef DEPUTY_APP_HOST_H
#define DEPUTY_APP_HOST_H

#include "session/session.h"

#include <deputy/deputy.h>

#define HOST_ALIGNMENT 64

/* It outlives every instance that is loaded from it. */
typedef struct model_source {
    void *data; /* Aligned to HOST_ALIGNMENT. */
    size_t bytes;
    const char *path;      /* NULL for a model from memory. */
    const char *signature; /* NULL for the main graph. */
    bool is_beside;        /* Another source, of another signature, opened the session. */
    void *library;
    int threads;      /* 0 for the host's default. */
    session *session; /* NULL for the host alone. */
} model_source;

typedef struct model_ports {
    size_t input_count, output_count;
    deputy_port *inputs, *outputs; /* One array: the outputs follow the inputs. */
    bool stateful;                 /* A run may depend on the runs before it. */
} model_ports;

/* Where a TFLite model's ports are, since their names need not tell. Each array has an item for
 * each port. */
typedef struct port_places {
    int subgraph;
    int32_t *tensors;
    const char *
        *names; /* As in the file. libLiteRt.so gives those tensors their aliases instead. */
    uint32_t signature_count; /* In the whole model. */
    const char *signature;    /* The one that runs that subgraph, or NULL. */
    const char **aliases;     /* What it calls the ports. */
} port_places;

/* An instance makes one call at a time, so calls overlap on several instances. */
typedef struct host {
    /* Opens the host's library, and fills in what a session wants to know about it. */
    deputy_status (*open)(const options *o, bool alone, session_host *out_about,
                          void **out_library);
    void (*close)(void *library);
    /* `first` is NULL, or an instance of the same source that will be unloaded later than this. */
    deputy_status (*load)(const model_source *source, void *first, void **out_instance);
    void (*unload)(void *instance);
    /* The ports come from `p`, and may borrow from the instance. */
    deputy_status (*describe)(void *instance, pool *p, model_ports *out);
    /* Likewise. It is NULL for a host whose ports are found by their names. */
    deputy_status (*locate)(const model_source *source, void *instance, pool *p, port_places *out);
    /* Sets whichever outputs' shapes it can tell from the inputs' shapes. It may be NULL. */
    deputy_status (*shapes)(void *instance, const deputy_buffer *inputs, deputy_buffer *outputs);
    /* Gets every output from the call's `allocate`. */
    deputy_status (*run)(void *instance, deputy_call *call);
} host;

extern const host litert_host;
extern const host onnxruntime_host;

#endif
