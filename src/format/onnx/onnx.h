/* What a host needs in order to build a graph that onnx_format can write.
 *
 * An opaque attribute is a serialised AttributeProto without its name. A tensor that is neither a
 * constant, an input nor computed is written as external data in a file of its own name, "t<i>":
 * that is how an engine is handed weights without a copy, and past protobuf's limit. */
#ifndef DEPUTY_FORMAT_ONNX_ONNX_H
#define DEPUTY_FORMAT_ONNX_ONNX_H

#include "base/pool.h"
#include "format/format.h"

/* Writes as onnx_format does, but with the tensors' own names, which must be distinct. */
MUST_CHECK deputy_status onnx_write_with_names(const deputy_graph *view, void **out_model,
                                               size_t *out_bytes);

/* These fill in all of the attribute but its name, from the pool. */
MUST_CHECK deputy_status onnx_tensor_attribute(pool *p, const deputy_tensor *tensor,
                                               deputy_attribute *out);
/* `texts` is `bytes` long, and each text in it ends with a NUL. */
MUST_CHECK deputy_status onnx_texts_attribute(pool *p, const char *texts, size_t bytes,
                                              deputy_attribute *out);

#endif
