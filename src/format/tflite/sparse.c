/* Every dimension is written as dense but the last, whose blocks are in compressed rows. */
#include "format/tflite/sparse.h"

#include "graph/graph.h"

#include <string.h>

/* The slots of the schema's tables. */
enum { SPARSITY_ORDER, SPARSITY_BLOCK_MAP, SPARSITY_LEVELS, SPARSITY_SLOTS };
enum { LEVEL_FORMAT, LEVEL_SIZE, LEVEL_SEGMENTS_TYPE, LEVEL_SEGMENTS, LEVEL_INDEXES_TYPE };
enum { LEVEL_INDEXES = 5, LEVEL_SLOTS };
enum { VECTOR_VALUES, VECTOR_SLOTS };
enum { FORMAT_COMPRESSED = 1, VECTOR_OF_INT32 = 1 };

bool tflite_is_densify(const deputy_node *node)
{
    return !(node->flags & DEPUTY_NODE_CUSTOM) && strcmp(node->op, "DENSIFY") == 0 &&
           node->input_count == 1 && node->inputs[0] != DEPUTY_NO_TENSOR &&
           node->output_count == 1 && node->outputs[0] != DEPUTY_NO_TENSOR;
}

static void raise_block(const deputy_graph *view, int32_t t, int64_t block, uint32_t *blocks)
{
    const deputy_tensor *tensor = &view->tensors[t];
    const deputy_shape *shape = &tensor->shape;
    if (tensor->data && tensor->bytes > 0 && type_bits(tensor->type) >= 8 && shape->rank > 0 &&
        tensor->bytes == shape_bytes(tensor->type, shape) && block > blocks[t] &&
        shape->dims[shape->rank - 1] % block == 0)
        blocks[t] = (uint32_t)block;
}

void tflite_find_sparse_blocks(const deputy_graph *view, uint32_t *blocks)
{
    for (uint32_t n = 0; n < view->node_count; n++) {
        const deputy_node *node = &view->nodes[n];
        const deputy_attribute *block = node_attribute(node, TFLITE_SPARSE_BLOCK);
        if (tflite_is_densify(node))
            raise_block(view, node->inputs[0], 1, blocks);
        else if (block && block->kind == DEPUTY_ATTRIBUTE_INT &&
                 node->version == TFLITE_SPARSE_VERSION && node->input_count > 1 &&
                 node->inputs[1] != DEPUTY_NO_TENSOR)
            raise_block(view, node->inputs[1], *(const int64_t *)block->values, blocks);
    }
}

typedef struct blocks {
    const char *data;
    size_t bytes_each, count, per_row, kept;
} blocks;

/* The first block is always kept, since a tensor with no values would not be a constant. */
static bool is_kept(const blocks *all, size_t index)
{
    const char *block = all->data + index * all->bytes_each;
    return index == 0 || block[0] != 0 || memcmp(block, block + 1, all->bytes_each - 1) != 0;
}

static blocks blocks_of(const deputy_tensor *tensor, uint32_t block)
{
    blocks all = {.data = tensor->data,
                  .bytes_each = (size_t)block * (type_bits(tensor->type) / 8),
                  .per_row = (size_t)tensor->shape.dims[tensor->shape.rank - 1] / block};
    all.count = tensor->bytes / all.bytes_each;
    for (size_t i = 0; i < all.count; i++)
        all.kept += is_kept(&all, i);
    return all;
}

/* The union's type lies in the slot before its value. */
static size_t begin_indexes(flatbuffer *b, flat_table level, unsigned slot, size_t count)
{
    flat_set(b, level, slot - 1, VECTOR_OF_INT32);
    flat_table holder = flat_add_table(b, flat_field(b, level, slot), VECTOR_SLOTS);
    return flat_add_vector(b, flat_field(b, holder, VECTOR_VALUES), NULL, count, sizeof(int32_t),
                           sizeof(int32_t));
}

static void put_index(flatbuffer *b, size_t vector, size_t position, size_t value)
{
    flat_put(b, flat_item(vector, position), &(int32_t){(int32_t)value}, sizeof(int32_t));
}

static void write_rows(flatbuffer *b, flat_table level, blocks all)
{
    flat_set(b, level, LEVEL_FORMAT, FORMAT_COMPRESSED);
    size_t segments = begin_indexes(b, level, LEVEL_SEGMENTS, all.count / all.per_row + 1);
    size_t indexes = begin_indexes(b, level, LEVEL_INDEXES, all.kept);
    for (size_t i = 0, kept = 0; i < all.count; i++) {
        if (is_kept(&all, i))
            put_index(b, indexes, kept++, i % all.per_row);
        if ((i + 1) % all.per_row == 0)
            put_index(b, segments, (i + 1) / all.per_row, kept);
    }
}

void tflite_write_sparsity(flatbuffer *b, flat_link from, const deputy_tensor *tensor,
                           uint32_t block)
{
    static const int32_t in_order[DEPUTY_MAX_RANK + 1] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
    size_t last = (size_t)tensor->shape.rank - 1;
    size_t count = last + 1 + (block > 1);
    flat_table table = flat_add_table(b, from, SPARSITY_SLOTS);
    flat_add_vector(b, flat_field(b, table, SPARSITY_ORDER), in_order, count, sizeof(int32_t), 1);
    flat_add_vector(b, flat_field(b, table, SPARSITY_BLOCK_MAP), &in_order[last], block > 1,
                    sizeof(int32_t), 1);
    size_t levels =
        flat_add_vector(b, flat_field(b, table, SPARSITY_LEVELS), NULL, count, sizeof(uint32_t), 1);
    for (size_t d = 0; d < count; d++) {
        flat_table level = flat_add_table(b, flat_item(levels, d), LEVEL_SLOTS);
        if (d == last)
            write_rows(b, level, blocks_of(tensor, block));
        else
            flat_set(b, level, LEVEL_SIZE, d < last ? (uint32_t)tensor->shape.dims[d] : block);
    }
}

void tflite_write_sparse_values(flatbuffer *b, flat_link from, const deputy_tensor *tensor,
                                uint32_t block, size_t alignment)
{
    blocks all = blocks_of(tensor, block);
    size_t next = flat_add_vector(b, from, NULL, all.kept * all.bytes_each, 1, alignment);
    for (size_t i = 0; i < all.count; i++) {
        if (!is_kept(&all, i))
            continue;
        flat_put(b, next, all.data + i * all.bytes_each, all.bytes_each);
        next += all.bytes_each;
    }
}
