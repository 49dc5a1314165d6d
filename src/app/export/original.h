/* The model that is being exported: loaded in its host, and as one graph with fixed shapes. */
#ifndef DEPUTY_APP_EXPORT_ORIGINAL_H
#define DEPUTY_APP_EXPORT_ORIGINAL_H

#include "app/version.h"
#include "files/samples.h"
#include "run/environment.h"
#include "run/sample.h"

typedef struct original {
    graph_reader reader; /* First, so that it leads back to its original. */
    struct offered_graph *offers;
    version *model; /* Deputy claims nothing of it, so its answers are the host's own. */
    const model_ports *ports;
    port_places places;
    environment env;
    backend *cpu;
    sample *first; /* The caller's inputs. */
    graph *graph;  /* It has the model's ports, in their order. */
    pool pool;
} original;

/* DEPUTY_UNSUPPORTED, with the reason, if no graph could stand for the model on every input of
 * these shapes. Close it even after a failure, and do not move it. */
MUST_CHECK deputy_status original_open(const char *path, const deputy_options *given,
                                       const deputy_buffer *inputs, size_t input_count,
                                       original *out);
void original_close(original *o);

/* Visits each input in the `samples` folder, if there is one. */
MUST_CHECK deputy_status original_read_samples(const original *o, sample_visitor *visit,
                                               void *user);

/* What the file calls a port's tensor. The outputs follow the inputs. */
static inline const char *original_port_name(const original *o, size_t port)
{
    return o->places.names ? o->places.names[port] : o->ports->inputs[port].name;
}

#endif
