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
        b->neural->core->fail(DEPUTY_NO_MEMORY, "out of memory");
        return NULL;
    }
    block->next = b->blocks;
    b->blocks = block;
    return block->data;
}

static void drop_model(nn_builder *b)
{
    if (b->model)
        b->neural->api.model_free(b->model);
    b->model = NULL;
    while (b->blocks) {
        nn_block *next = b->blocks->next;
        free(b->blocks);
        b->blocks = next;
    }
}

/* The API cannot dequantise float16, and drivers want their weights constant. */
const deputy_tensor *builder_packed_source(const nn_builder *b, const deputy_node *node)
{
    const deputy_graph *g = b->graph;
    if (b->neural->core->describe(g, node).kind != DEPUTY_OP_DEQUANTIZE || node->input_count != 1 ||
        node->output_count != 1 || node->inputs[0] < 0 || node->outputs[0] < 0)
        return NULL;
    const deputy_tensor *from = &g->tensors[node->inputs[0]], *to = &g->tensors[node->outputs[0]];
    bool is_8_bit = from->type == DEPUTY_INT8 || from->type == DEPUTY_UINT8;
    bool fits = from->type == DEPUTY_FLOAT16
                    ? to->bytes == 2 * from->bytes
                    : is_8_bit && from->quantization.count && to->bytes == 4 * from->bytes;
    return from->data && to->type == DEPUTY_FLOAT32 && fits ? from : NULL;
}

deputy_status builder_open(const neural *n, const deputy_graph *graph, nn_builder *out)
{
    *out = (nn_builder){.neural = n, .graph = graph};
    out->slots = calloc(graph->tensor_count + 1, sizeof *out->slots);
    if (!out->slots)
        return n->core->fail(DEPUTY_NO_MEMORY, "out of memory");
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
    return NN_CALL(b->neural, model_create, &b->model);
}

void builder_close(nn_builder *b)
{
    drop_model(b);
    free(b->slots);
}

/* ---- Operands ------------------------------------------------------------------------------- */

static deputy_status add_operand(nn_builder *b, const nn_operand_type *type, const void *value,
                                 size_t bytes, uint32_t *out)
{
    TRY(NN_CALL(b->neural, add_operand, b->model, type));
    *out = b->operand_count++;
    return value ? NN_CALL(b->neural, set_value, b->model, (int32_t)*out, value, bytes) : DEPUTY_OK;
}

deputy_status builder_scalar(nn_builder *b, enum nn_operand_code code, double value, uint32_t *out)
{
    const nn_operand_type type = {.code = code};
    if (code == NN_FLOAT32)
        return add_operand(b, &type, &(float){(float)value}, sizeof(float), out);
    if (code == NN_BOOL)
        return add_operand(b, &type, &(uint8_t){value != 0}, 1, out);
    return add_operand(b, &type, &(int32_t){(int32_t)value}, sizeof(int32_t), out);
}

deputy_status builder_shape(nn_builder *b, const deputy_shape *shape, uint32_t *out)
{
    int32_t dims[DEPUTY_MAX_RANK] = {1};
    uint32_t rank = shape->rank > 0 ? (uint32_t)shape->rank : 1;
    for (int32_t i = 0; i < shape->rank; i++)
        dims[i] = (int32_t)shape->dims[i];
    return add_operand(b, &(nn_operand_type){.code = NN_TENSOR_INT32, .rank = 1, .dims = &rank},
                       dims, rank * sizeof *dims, out);
}

static deputy_status choose_code(nn_builder *b, const deputy_tensor *t, nn_operand_type *out)
{
    const deputy_quantization *q = &t->quantization;
    if (t->type == DEPUTY_FLOAT32 || t->type == DEPUTY_INT32) {
        out->code = t->type == DEPUTY_FLOAT32 ? NN_TENSOR_FLOAT32 : NN_TENSOR_INT32;
        out->scale = t->type == DEPUTY_INT32 && q->count == 1 ? q->scales[0] : 0;
        return DEPUTY_OK;
    }
    if ((t->type != DEPUTY_INT8 && t->type != DEPUTY_UINT8) || q->count == 0)
        return REFUSE(b, "type", "the API has no %s%s", q->count ? "" : "plain ",
                      b->neural->core->type_name(t->type));
    for (uint32_t c = 0; c < q->count; c++)
        if (!(q->scales[c] > 0) || (q->count > 1 && (q->zero_points[c] || t->type != DEPUTY_INT8)))
            return REFUSE(b, "quantization",
                          "scales must be positive, and several only on symmetric int8");
    if (q->count > 1) {
        out->code = NN_TENSOR_QUANT8_SYMM_PER_CHANNEL;
        return DEPUTY_OK;
    }
    out->code = t->type == DEPUTY_INT8 ? NN_TENSOR_QUANT8_ASYMM_SIGNED : NN_TENSOR_QUANT8_ASYMM;
    out->scale = q->scales[0];
    out->zero_point = q->zero_points[0];
    return DEPUTY_OK;
}

/* To the API a rank or a dimension of 0 is an unknown one, so a scalar becomes a list of one. */
deputy_status builder_new_tensor(nn_builder *b, const deputy_tensor *tensor, uint32_t *out)
{
    const deputy_shape *shape = &tensor->shape;
    size_t bytes = b->neural->core->bytes_of(tensor->type, shape);
    if (shape->rank > NN_MAX_RANK || bytes == 0 || bytes > INT32_MAX)
        return REFUSE(b, "shape", "a tensor must have rank 4 at most, and from 1 byte to 2 GB");
    uint32_t dims[NN_MAX_RANK] = {1};
    for (int32_t i = 0; i < shape->rank; i++)
        dims[i] = (uint32_t)shape->dims[i];
    nn_operand_type type = {.rank = shape->rank ? (uint32_t)shape->rank : 1, .dims = dims};
    TRY(choose_code(b, tensor, &type));
    TRY(add_operand(b, &type, tensor->data, bytes, out));
    if (type.code != NN_TENSOR_QUANT8_SYMM_PER_CHANNEL)
        return DEPUTY_OK;
    const deputy_quantization *q = &tensor->quantization;
    const nn_channel_scales scales = {(uint32_t)q->axis, q->count, q->scales};
    return NN_CALL(b->neural, set_channel_scales, b->model, (int32_t)*out, &scales);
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

deputy_status builder_operation(nn_builder *b, int32_t code, uint32_t input_count,
                                const uint32_t *inputs, uint32_t output_count,
                                const uint32_t *outputs)
{
    b->operation_count++;
    return NN_CALL(b->neural, add_operation, b->model, code, input_count, inputs, output_count,
                   outputs);
}
