/* One version of a model, loaded in its host. Safe from any thread. */
#ifndef DEPUTY_APP_VERSION_H
#define DEPUTY_APP_VERSION_H

#include "app/ports.h"

typedef struct version version;

/* `data` is NULL to read the file at `path`. */
typedef struct version_origin {
    const char *path;
    const void *data;
    size_t bytes;
    bool host_alone;
    graph_reader *reader; /* As in session_host. */
    /* Or NULL. It takes the place of the rest, and lends its model and its session. */
    version *beside;
} version_origin;

MUST_CHECK deputy_status version_open(const version_origin *origin, const deputy_options *given,
                                      version **out);
version *version_retain(version *v);
bool version_release(version *v); /* Whether that was its last reference. NULL is allowed. */

deputy_format version_format(const version *v);
session *version_session(const version *v); /* Borrowed; NULL for the host alone. */
journal *version_journal(const version *v); /* The same goes for its journal. */
const model_ports *version_ports(const version *v);
/* It leaves `out` as it is if the ports are found by their names. The texts are the version's. */
MUST_CHECK deputy_status version_locate_ports(version *v, pool *p, port_places *out);
/* The options that it was opened with, and a copy of them with every reconfiguration since. */
const deputy_options *version_first_options(const version *v);
MUST_CHECK deputy_status version_copy_options(const version *v, deputy_options **out);
/* How many calls it can make at once. */
int version_width(const version *v);

/* Sets the outputs' shapes, as far as the host can tell them, for the inputs' shapes. */
MUST_CHECK deputy_status version_shapes(version *v, const deputy_buffer *inputs,
                                        deputy_buffer *outputs);
/* Both take a call that ports.h has checked and opened. The first may ask the remote model. */
MUST_CHECK deputy_status version_run(version *v, answer *a);
MUST_CHECK deputy_status version_run_locally(version *v, deputy_call *call);
/* Puts a stateful model back as it was loaded. No call may be under way. */
MUST_CHECK deputy_status version_forget(version *v);

#endif
