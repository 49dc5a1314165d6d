/* Scales for each channel came with opset 13, and before opset 10 there is no integer op at all. */
#ifndef DEPUTY_REWRITE_ONNX_OPSET_H
#define DEPUTY_REWRITE_ONNX_OPSET_H

#include "rewrite/variant.h"

/* Spells a graph of opset 7 to 12 for opset 13. It is exact. A model has only one opset, so the
 * pass changes nothing unless it can spell every node. */
extern const rewrite_pass opset_13_pass;

#endif
