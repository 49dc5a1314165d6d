/* A host node's attributes. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_ATTRIBUTES_H
#define DEPUTY_HOSTS_ONNXRUNTIME_ATTRIBUTES_H

#include "base/pool.h"
#include "base/status.h"
#include "onnxruntime/engine.h"

/* The node gets `more` in place of the host's bodies. Returns DEPUTY_UNSUPPORTED, with the reason,
 * if an attribute cannot be written out. */
MUST_CHECK deputy_status attributes_import(const ort_engine *e, const OrtNode *host_node,
                                           const deputy_attribute *more, size_t more_count, pool *p,
                                           deputy_node *node);

#endif
