/* A model's operands and operations, and the memory that they point to. */
#include "neural/builder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct nn_block {
    struct nn_block *next;
    max_align_t data[];
} nn_block;

void *builder_allocate(nn_builder *b, size_t bytes)
{
    nn_block *block = calloc(1, sizeof *block + bytes);
    if (!block) {
        b->driver->core->fail(DEPUTY_NO_MEMORY, "out of memory");
        return NULL;
    }
    block->next = b->blocks;
    b->blocks = block;
    return block->data;
}

static void drop_model(nn_builder *b)
{
    if (b->model)
        b->driver->family->free_model(b);
    b->model = NULL;
    while (b->blocks) {
        nn_block *next = b->blocks->next;
        free(b->blocks);
        b->blocks = next;
    }
}

/* The APIs cannot dequantise float16, and drivers want their weights constant. */
const deputy_tensor *builder_packed_source(const nn_builder *b, const deputy_node *node)
{
    const deputy_graph *g = b->graph;
    if (b->driver->core->describe(g, node).kind != DEPUTY_OP_DEQUANTIZE || node->input_count != 1 ||
        node->output_count != 1 || node->inputs[0] < 0 || node->outputs[0] < 0)
        return NULL;
    const deputy_tensor *from = &g->tensors[node->inputs[0]], *to = &g->tensors[node->outputs[0]];
    bool is_8_bit = from->type == DEPUTY_INT8 || from->type == DEPUTY_UINT8;
    bool fits = from->type == DEPUTY_FLOAT16
                    ? to->bytes == 2 * from->bytes
                    : is_8_bit && from->quantization.count && to->bytes == 4 * from->bytes;
    return from->data && to->type == DEPUTY_FLOAT32 && fits ? from : NULL;
}

deputy_status builder_open(const nn_driver *d, const deputy_graph *graph, nn_builder *out)
{
    *out = (nn_builder){.driver = d, .graph = graph};
    out->slots = calloc(graph->tensor_count + 1, sizeof *out->slots);
    if (!out->slots)
        return d->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    for (const deputy_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (builder_packed_source(out, node))
            out->slots[node->outputs[0]].packed = builder_packed_source(out, node);
    return DEPUTY_OK;
}

deputy_status builder_begin(nn_builder *b)
{
    drop_model(b);
    b->operand_count = b->operation_count = 0;
    b->parameter = NULL;
    return b->driver->family->create_model(b);
}

void builder_close(nn_builder *b)
{
    drop_model(b);
    free(b->slots);
}

/* ---- Operands ------------------------------------------------------------------------------- */

/* To the APIs a rank or a dimension of 0 is an unknown one, so a scalar becomes a list of one. */
deputy_status builder_new_tensor(nn_builder *b, const deputy_tensor *tensor, uint32_t *out)
{
    const nn_driver *d = b->driver;
    deputy_tensor t = *tensor;
    t.bytes = d->core->bytes_of(t.type, &t.shape);
    if (t.shape.rank > (int32_t)d->family->max_rank || t.bytes == 0 || t.bytes > INT32_MAX)
        return REFUSE(b, "shape", "a tensor must have rank %u at most, and from 1 byte to 2 GB",
                      d->family->max_rank);
    if (t.shape.rank == 0)
        t.shape = (deputy_shape){1, {1}};
    return d->family->add_tensor(b, &t, out);
}

deputy_status builder_shape(nn_builder *b, const deputy_shape *shape, uint32_t *out)
{
    int32_t dims[DEPUTY_MAX_RANK] = {1};
    for (int32_t i = 0; i < shape->rank; i++)
        dims[i] = (int32_t)shape->dims[i];
    const deputy_tensor list = {
        .type = DEPUTY_INT32, .shape = {1, {shape->rank > 0 ? shape->rank : 1}}, .data = dims};
    return builder_new_tensor(b, &list, out);
}

static float from_float16(const uint8_t *stored)
{
    uint16_t bits;
    memcpy(&bits, stored, sizeof bits);
    int exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
    float magnitude = exponent == 0x1f ? (fraction ? NAN : INFINITY)
                      : exponent == 0  ? ldexpf((float)fraction, -24)
                                       : ldexpf((float)(fraction | 0x400), exponent - 25);
    return bits & 0x8000 ? -magnitude : magnitude;
}

deputy_status builder_unpack(nn_builder *b, int32_t t, deputy_tensor *out)
{
    const deputy_tensor *from = b->slots[t].packed;
    *out = b->graph->tensors[t];
    if (!from)
        return DEPUTY_OK;
    float *values = builder_allocate(b, out->bytes);
    if (!values)
        return DEPUTY_NO_MEMORY;
    const deputy_quantization *q = &from->quantization;
    const uint8_t *stored = from->data;
    size_t channel_length = 1;
    for (int32_t d = q->axis + 1; q->count > 1 && d < from->shape.rank; d++)
        channel_length *= (size_t)from->shape.dims[d];
    for (size_t i = 0; i < out->bytes / sizeof *values; i++) {
        if (from->type == DEPUTY_FLOAT16) {
            values[i] = from_float16(stored + 2 * i);
            continue;
        }
        size_t c = i / channel_length % q->count;
        int level = from->type == DEPUTY_INT8 ? (int8_t)stored[i] : stored[i];
        values[i] = q->scales[c] * (float)(level - q->zero_points[c]);
    }
    out->data = values;
    return DEPUTY_OK;
}

deputy_status builder_tensor(nn_builder *b, int32_t t, uint32_t *out)
{
    if (!b->slots[t].operand) {
        deputy_tensor tensor;
        TRY(builder_unpack(b, t, &tensor));
        TRY(builder_new_tensor(b, &tensor, out));
        b->slots[t].operand = *out + 1;
    }
    *out = b->slots[t].operand - 1;
    return DEPUTY_OK;
}
