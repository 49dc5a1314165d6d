/* A host node's attributes. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_ATTRIBUTES_H
#define DEPUTY_HOSTS_ONNXRUNTIME_ATTRIBUTES_H

#include "base/pool.h"
#include "base/status.h"
#include "onnxruntime/engine.h"

/* Returns DEPUTY_UNSUPPORTED, with the reason, if an attribute cannot be written out. */
MUST_CHECK deputy_status attributes_import(const ort_engine *e, const OrtNode *host_node, pool *p,
                                           deputy_node *node);

#endif
