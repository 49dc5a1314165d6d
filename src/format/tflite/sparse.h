/* Sparse weights. A graph holds their dense values, so that a backend needs no decoder. A model
 * that is written out has them sparse again, because LiteRT chooses its sparse kernels by that. */
#ifndef DEPUTY_FORMAT_TFLITE_SPARSE_H
#define DEPUTY_FORMAT_TFLITE_SPARSE_H

#include "format/tflite/flatbuffer.h"

#include <deputy/backend.h>

/* An attribute of each node that reads sparse weights, which are a DENSIFY's input or a
 * FULLY_CONNECTED's second. It says how many neighbours in a row are kept or dropped together. */
#define TFLITE_SPARSE_BLOCK "sparse_block"

/* The position among the node's inputs at which LiteRT takes sparse weights, or -1. */
int tflite_sparse_input(const deputy_node *node);

/* Raises `blocks[t]`, which starts at 0, to the block size of each tensor that must be sparse. */
void tflite_find_sparse_blocks(const deputy_graph *view, uint32_t *blocks);

/* These write a tensor's SparsityParameters, and the values that go with them. */
void tflite_write_sparsity(flatbuffer *b, flat_link from, const deputy_tensor *tensor,
                           uint32_t block);
void tflite_write_sparse_values(flatbuffer *b, flat_link from, const deputy_tensor *tensor,
                                uint32_t block, size_t alignment);

#endif
