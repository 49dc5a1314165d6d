/* The bodies of control flow, which onnx.h describes. */
#ifndef DEPUTY_FORMAT_ONNX_BODY_H
#define DEPUTY_FORMAT_ONNX_BODY_H

#include "base/pool.h"

#include <onnx.pb-c.h>

#define CAPTURED_PREFIX 'c'

/* Gives a stored body the names that it needs in the graph of its node, which is named and wired
 * already. A lack of memory shows in the pool. */
void onnx_body_rename(pool *p, const Onnx__NodeProto *owner, Onnx__GraphProto *body);

#endif
