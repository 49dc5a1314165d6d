#include "neural/nnapi/operands.h"

#include <string.h>

static const neural *neural_of(const nn_builder *b)
{
    return (const neural *)b->driver;
}

static deputy_status add_operand(nn_builder *b, const nn_operand_type *type, const void *value,
                                 size_t bytes, uint32_t *out)
{
    TRY(NN_CALL(neural_of(b), add_operand, b->model, type));
    *out = b->operand_count++;
    return value ? NN_CALL(neural_of(b), set_value, b->model, (int32_t)*out, value, bytes)
                 : DEPUTY_OK;
}

deputy_status operands_scalar(nn_builder *b, enum nn_operand_code code, double value, uint32_t *out)
{
    const nn_operand_type type = {.code = code};
    if (code == NN_FLOAT32)
        return add_operand(b, &type, &(float){(float)value}, sizeof(float), out);
    if (code == NN_BOOL)
        return add_operand(b, &type, &(uint8_t){value != 0}, 1, out);
    return add_operand(b, &type, &(int32_t){(int32_t)value}, sizeof(int32_t), out);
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
                      b->driver->core->type_name(t->type));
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

deputy_status operands_tensor(nn_builder *b, const deputy_tensor *tensor, uint32_t *out)
{
    uint32_t dims[NNAPI_MAX_RANK];
    for (int32_t i = 0; i < tensor->shape.rank; i++)
        dims[i] = (uint32_t)tensor->shape.dims[i];
    nn_operand_type type = {.rank = (uint32_t)tensor->shape.rank, .dims = dims};
    TRY(choose_code(b, tensor, &type));
    TRY(add_operand(b, &type, tensor->data, tensor->bytes, out));
    if (type.code != NN_TENSOR_QUANT8_SYMM_PER_CHANNEL)
        return DEPUTY_OK;
    const deputy_quantization *q = &tensor->quantization;
    const nn_channel_scales scales = {(uint32_t)q->axis, q->count, q->scales};
    return NN_CALL(neural_of(b), set_channel_scales, b->model, (int32_t)*out, &scales);
}

deputy_status operands_operation(nn_builder *b, int32_t code, uint32_t input_count,
                                 const uint32_t *inputs, uint32_t output_count,
                                 const uint32_t *outputs)
{
    b->operation_count++;
    return NN_CALL(neural_of(b), add_operation, b->model, code, input_count, inputs, output_count,
                   outputs);
}

deputy_status operands_create_model(nn_builder *b)
{
    return NN_CALL(neural_of(b), model_create, (nn_model **)&b->model);
}

void operands_free_model(nn_builder *b)
{
    neural_of(b)->api.model_free(b->model);
}

deputy_status operands_finish(nn_builder *b, int mode, const uint32_t *inputs, uint32_t input_count,
                              const uint32_t *outputs, uint32_t output_count)
{
    const neural *n = neural_of(b);
    TRY(NN_CALL(n, identify, b->model, input_count, inputs, output_count, outputs));
    TRY(NN_CALL(n, allow_float16, b->model, mode == MODE_RELAXED));
    return NN_CALL(n, model_finish, b->model);
}

deputy_status operands_ask_devices(nn_builder *b, int mode, bool *out)
{
    (void)mode;
    const neural *n = neural_of(b);
    bool *supported = builder_allocate(b, b->operation_count);
    if (!supported)
        return DEPUTY_NO_MEMORY;
    TRY(NN_CALL(n, supported, b->model, n->devices, n->driver.device_count, supported));
    *out = !memchr(supported, false, b->operation_count);
    return DEPUTY_OK;
}
