/* A model of the API: its tensors, parameters and operations. */
#include "hiai.h"

deputy_status operands_open_model(nn_builder *b)
{
    b->model = hiai_of(b)->api.model_create();
    return hiai_made(hiai_of(b), b->model, "model");
}

void operands_close_model(nn_builder *b)
{
    oh_model *model = b->model;
    hiai_of(b)->api.model_destroy(&model);
}

void operands_flip_signs(void *to, const void *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)to)[i] = ((const uint8_t *)from)[i] ^ 0x80;
}

static deputy_status describe_and_add(nn_builder *b, oh_description *d, int type,
                                      const deputy_shape *shape)
{
    const hiai *h = hiai_of(b);
    int32_t dims[DEPUTY_MAX_RANK];
    for (int32_t i = 0; i < shape->rank; i++)
        dims[i] = (int32_t)shape->dims[i];
    TRY(OH_CALL(h, set_data_type, d, type));
    TRY(OH_CALL(h, set_shape, d, dims, (size_t)shape->rank));
    TRY(OH_CALL(h, set_format, d, shape->rank == 4 ? OH_FORMAT_NHWC : OH_FORMAT_NONE));
    return OH_CALL(h, add_tensor, b->model, d);
}

static deputy_status add_operand(nn_builder *b, int type, const deputy_tensor *t, uint32_t *out)
{
    const hiai *h = hiai_of(b);
    oh_description *d = h->api.description_create();
    TRY(hiai_made(h, d, "description of a tensor"));
    deputy_status status = describe_and_add(b, d, type, &t->shape);
    h->api.description_destroy(&d);
    TRY(status);
    *out = b->operand_count++;
    return t->data ? OH_CALL(h, set_data, b->model, *out, t->data, t->bytes) : DEPUTY_OK;
}

static deputy_status fill_quantization(nn_builder *b, oh_quantization *into, const deputy_tensor *t,
                                       uint32_t operand)
{
    const hiai *h = hiai_of(b);
    const deputy_quantization *q = &t->quantization;
    double *scales = builder_allocate(b, q->count * sizeof *scales);
    int32_t *zero_points = builder_allocate(b, q->count * sizeof *zero_points);
    uint32_t *bits = builder_allocate(b, q->count * sizeof *bits);
    if (!scales || !zero_points || !bits)
        return DEPUTY_NO_MEMORY;
    for (uint32_t c = 0; c < q->count; c++) {
        scales[c] = q->scales[c];
        zero_points[c] = q->zero_points[c] - (t->type == DEPUTY_UINT8 ? 128 : 0);
        bits[c] = 8;
    }
    TRY(OH_CALL(h, set_scales, into, scales, q->count));
    TRY(OH_CALL(h, set_zero_points, into, zero_points, q->count));
    TRY(OH_CALL(h, set_bits, into, bits, q->count));
    return OH_CALL(h, set_quantization, b->model, operand, into);
}

/* The API names no axis for a list of scales, so only the first will do. */
static deputy_status add_quantized(nn_builder *b, const deputy_tensor *tensor, uint32_t *out)
{
    const hiai *h = hiai_of(b);
    const deputy_quantization *q = &tensor->quantization;
    if (q->count > 1 && (q->axis != 0 || !tensor->data))
        return REFUSE(b, "quantization",
                      "only weights may have several scales, on their first axis");
    deputy_tensor t = *tensor;
    if (t.data && t.type == DEPUTY_UINT8) {
        void *flipped = builder_allocate(b, t.bytes);
        if (!flipped)
            return DEPUTY_NO_MEMORY;
        operands_flip_signs(flipped, t.data, t.bytes);
        t.data = flipped;
    }
    TRY(add_operand(b, OH_INT8, &t, out));
    oh_quantization *made = h->api.quantization_create();
    TRY(hiai_made(h, made, "quantisation"));
    deputy_status status = fill_quantization(b, made, &t, *out);
    h->api.quantization_destroy(&made);
    return status;
}

deputy_status operands_add_tensor(nn_builder *b, const deputy_tensor *tensor, uint32_t *out)
{
    bool is_quantized = tensor->quantization.count > 0;
    if (is_quantized && (tensor->type == DEPUTY_INT8 || tensor->type == DEPUTY_UINT8))
        return add_quantized(b, tensor, out);
    if (tensor->type == DEPUTY_FLOAT32 || (tensor->type == DEPUTY_INT32 && !is_quantized))
        return add_operand(b, tensor->type == DEPUTY_FLOAT32 ? OH_FLOAT32 : OH_INT32, tensor, out);
    return REFUSE(b, "type", "Deputy gives the API no %s %s", is_quantized ? "quantised" : "plain",
                  b->driver->core->type_name(tensor->type));
}

deputy_status operands_add_parameter(nn_builder *b, int role, deputy_type type,
                                     const double *values, uint32_t count, parameters *list)
{
    deputy_tensor t = {.shape = {1, {count}}};
    t.bytes = b->driver->core->bytes_of(type, &t.shape);
    void *data = builder_allocate(b, t.bytes);
    if (!(t.data = data))
        return DEPUTY_NO_MEMORY;
    for (uint32_t i = 0; i < count; i++) {
        if (type == DEPUTY_FLOAT32)
            ((float *)data)[i] = (float)values[i];
        else if (type == DEPUTY_INT64)
            ((int64_t *)data)[i] = (int64_t)values[i];
        else if (type == DEPUTY_INT32)
            ((int32_t *)data)[i] = (int32_t)values[i];
        else
            ((int8_t *)data)[i] = (int8_t)values[i];
    }
    static const int codes[] = {[DEPUTY_BOOL] = OH_BOOL,
                                [DEPUTY_INT8] = OH_INT8,
                                [DEPUTY_INT32] = OH_INT32,
                                [DEPUTY_INT64] = OH_INT64,
                                [DEPUTY_FLOAT32] = OH_FLOAT32};
    uint32_t *operand = &list->operands[list->count++];
    TRY(add_operand(b, codes[type], &t, operand));
    return OH_CALL(hiai_of(b), set_role, b->model, *operand, role);
}

deputy_status operands_add_operation(nn_builder *b, int code, const parameters *list,
                                     oh_indexes inputs, oh_indexes outputs)
{
    oh_indexes listed = {0};
    if (list && list->count)
        listed = (oh_indexes){list->operands, list->count};
    b->operation_count++;
    return OH_CALL(hiai_of(b), add_operation, b->model, code, &listed, &inputs, &outputs);
}

deputy_status operands_finish_model(nn_builder *b, int mode, const uint32_t *inputs,
                                    uint32_t input_count, const uint32_t *outputs,
                                    uint32_t output_count)
{
    (void)mode; /* Here the precision belongs to a compilation. */
    const oh_indexes in = {inputs, input_count}, out = {outputs, output_count};
    TRY(OH_CALL(hiai_of(b), specify, b->model, &in, &out));
    return OH_CALL(hiai_of(b), model_finish, b->model);
}
