/* A slice that is one node which a vendor's compiler has made: an EPContext, or SNPE's DLC. */
#ifndef DEPUTY_ONNXRUNTIME_PRECOMPILED_H
#define DEPUTY_ONNXRUNTIME_PRECOMPILED_H

#include "onnxruntime/engine.h"

#define ORT_CONTEXT                                                                                \
    "ep_cache_context" /* The node's attribute: the context, or its file's name.                   \
                        */
#define ORT_MODEL_PATH_KEY                                                                         \
    "ep.context_file_path" /* The config entry that stands in for a path.                          \
                            */

/* The host adds these attributes to a node whose context is a file beside the model. */
#define ORT_MODEL_PATH "deputy.model_path" /* It is absolute. */
#define ORT_CONTEXT_STAMP "deputy.context_stamp"
#define ORT_STAMP_SIZE 64

/* The vendor's code knows such a node and its tensors by the model's own names, so they are kept.
 */
bool ort_is_precompiled(const deputy_graph *graph);

/* A text that changes if the file does. It is empty if there is no such file. */
void ort_stamp_context(const char *model_path, const char *file, char out[ORT_STAMP_SIZE]);
/* Tells a session where the graph's context is, if it has one in a file. This fails if the file is
 * no longer the one that the application loaded, since a new worker would then run another model.
 */
deputy_status ort_locate_context(const ort_engine *e, const deputy_graph *graph,
                                 OrtSessionOptions *options);

#endif
