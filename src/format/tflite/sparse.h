/* Writing dense values as sparse weights: those of a DENSIFY, and those of a FULLY_CONNECTED that
 * has the sparse version. */
#ifndef DEPUTY_FORMAT_TFLITE_SPARSE_H
#define DEPUTY_FORMAT_TFLITE_SPARSE_H

#include "format/tflite/flatbuffer.h"

#include <deputy/backend.h>
#include <private/tflite_sparse.h>

bool tflite_is_densify(const deputy_node *node);

/* Raises `blocks[t]`, which starts at 0, to the block size of each tensor that must be sparse. */
void tflite_find_sparse_blocks(const deputy_graph *view, uint32_t *blocks);

/* These write a tensor's SparsityParameters, and the values that go with them. */
void tflite_write_sparsity(flatbuffer *b, flat_link from, const deputy_tensor *tensor,
                           uint32_t block);
void tflite_write_sparse_values(flatbuffer *b, flat_link from, const deputy_tensor *tensor,
                                uint32_t block, size_t alignment);

#endif
