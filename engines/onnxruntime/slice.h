/* A slice as an ONNX Runtime session. The engine and the graph must outlive it. */
#ifndef DEPUTY_ONNXRUNTIME_SLICE_H
#define DEPUTY_ONNXRUNTIME_SLICE_H

#include "onnxruntime/engine.h"

typedef struct ort_slice ort_slice;

/* Makes a session quiet, and its threads rest between runs unless the options say otherwise. */
deputy_status ort_calm_options(const ort_engine *e, OrtSessionOptions *options);
/* Makes new options that are calm. The caller releases them. */
deputy_status ort_create_options(const ort_engine *e, int threads, OrtSessionOptions **out);

/* The session reads large weights where they are, so they are neither copied nor bound by
 * protobuf's limit. `options` is told of them, and is good for no second slice. */
deputy_status ort_compile(const ort_engine *e, const deputy_graph *graph,
                          OrtSessionOptions *options, ort_slice **out);
/* From a model whose inputs and outputs are the graph's, under write_model's names. */
deputy_status ort_load(const ort_engine *e, const deputy_graph *graph,
                       const OrtSessionOptions *options, const void *model, size_t bytes,
                       ort_slice **out);
OrtSession *ort_session(const ort_slice *slice);

/* These three suit a backend's table. A slice may be run from several threads at once. */
deputy_status ort_run(void *slice, deputy_call *call);
deputy_status ort_shapes(void *slice, deputy_call *call);
void ort_release(void *slice);

/* As a backend's node_times. It spends `options`, like ort_compile. */
deputy_status ort_node_times(const ort_engine *e, const deputy_graph *graph,
                             OrtSessionOptions *options, deputy_call *call, int64_t *out_ns);

/* The node that ONNX Runtime's `name` stands for, or -1. Its optimisers name what they make after
 * a node or a tensor of the model, as in "n3_token_7" and "t12_nchwc". */
int32_t ort_find_node(const deputy_graph *graph, const char *name);
/* The node that computes a tensor, or -1. */
int32_t ort_find_producer(const deputy_graph *graph, int64_t tensor);
/* What the user knows a node by: its name, or else its first output's. */
const char *ort_node_label(const deputy_graph *graph, const deputy_node *node);

#endif
