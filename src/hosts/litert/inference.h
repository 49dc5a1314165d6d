/* The true shapes of a subgraph's tensors. A delegate is shown only those that the file declares.
 */
#ifndef DEPUTY_HOSTS_LITERT_INFERENCE_H
#define DEPUTY_HOSTS_LITERT_INFERENCE_H

#include "graph/graph.h"
#include "litert/tflite_abi.h"

/* `shapes` has one for each of the imported graph's tensors. Each that the host's own kernels would
 * change, given the shapes before it, is corrected. Call this within a delegate's Prepare. */
MUST_CHECK deputy_status inference_correct_shapes(TfLiteContext *context, const graph *g,
                                                  deputy_shape *shapes, bool *out_changed);

#endif
