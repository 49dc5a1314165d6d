/* The host's graph as one of Deputy's, with every node in it. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_IMPORT_H
#define DEPUTY_HOSTS_ONNXRUNTIME_IMPORT_H

#include "graph/graph.h"
#include "hosts/onnxruntime/constants.h"
#include "hosts/onnxruntime/settings.h"

typedef struct import_source {
    const ort_engine *engine;
    const host_settings *settings;
    const OrtGraph *graph; /* The main graph, or a body. */
    const bool *is_apart;  /* For each node: its bodies are planned apart. It may be NULL. */
    const kept_graph *earlier;
    bool is_only_read; /* Deputy answers no call, so no call overrides an initializer. */
} import_source;

/* The arrays have an item for each node, and last as long as the graph. The host's nodes that they
 * point to last only as long as the host's graph. */
typedef struct imported {
    graph *graph;
    const OrtNode **host_nodes;
    const char **refusals;
    bool *is_precompiled;    /* It is refused only because no CPU engine can run it. */
    bool *reads_initializer; /* One of the node's inputs is an initializer, read in each call. */
    bool *is_watched;        /* For each tensor, as in weight_override. */
} imported;

/* What to make of a constant. The first field that is set counts, and none need be. */
typedef struct weight_override {
    const char *refusal; /* Why the nodes that read it stay with the host. */
    bool is_input;       /* The host hands it over in each call. */
    const void *data;    /* The value to copy instead of the model's. */
    /* Whatever `data` is, the host also hands it over, so that each call can see if it has changed.
     */
    bool is_watched;
} weight_override;

/* `overrides` is NULL, or has an item for each tensor of an earlier import of the same graph. The
 * caller releases the graph, which is NULL after a failure. */
MUST_CHECK deputy_status import_graph(const import_source *from, const weight_override *overrides,
                                      imported *out);
/* For a body that is only looked at or written out. It borrows the host's constants. */
MUST_CHECK deputy_status import_body(const import_source *from, imported *out);

#endif
