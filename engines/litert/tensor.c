/* LiteRT's tensors in Deputy's terms. */
#include "litert/litert.h"

#include <stdlib.h>

static const deputy_type types[] = {
    [1] = DEPUTY_FLOAT32,  [2] = DEPUTY_INT32,    [3] = DEPUTY_UINT8,     [4] = DEPUTY_INT64,
    [6] = DEPUTY_BOOL,     [7] = DEPUTY_INT16,    [8] = DEPUTY_COMPLEX64, [9] = DEPUTY_INT8,
    [10] = DEPUTY_FLOAT16, [11] = DEPUTY_FLOAT64, [13] = DEPUTY_UINT64,   [16] = DEPUTY_UINT32,
    [17] = DEPUTY_UINT16,  [18] = DEPUTY_INT4,    [19] = DEPUTY_BFLOAT16, [21] = DEPUTY_UINT4,
};

deputy_type litert_type(int tflite_type)
{
    return (size_t)tflite_type < sizeof types / sizeof *types ? types[tflite_type]
                                                              : DEPUTY_TYPE_OTHER;
}

deputy_shape litert_shape(const TfLiteIntArray *dims)
{
    if (!dims || dims->size > DEPUTY_MAX_RANK)
        return (deputy_shape){.rank = DEPUTY_OPEN};
    deputy_shape shape = {.rank = dims->size};
    for (int d = 0; d < dims->size; d++)
        shape.dims[d] = dims->data[d] < 0 ? DEPUTY_OPEN : dims->data[d];
    return shape;
}

TfLiteIntArray *litert_dims(const deputy_shape *shape)
{
    TfLiteIntArray *dims = malloc(sizeof *dims + DEPUTY_MAX_RANK * sizeof(int));
    if (!dims)
        return NULL;
    dims->size = shape->rank > 0 ? shape->rank : 0;
    for (int d = 0; d < dims->size; d++)
        dims->data[d] = (int)shape->dims[d];
    return dims;
}

static deputy_quantization quantization_of(const TfLiteTensor *tensor)
{
    const TfLiteAffineQuantization *affine = tensor->quantization.params;
    if (tensor->quantization.type != TFLITE_AFFINE || !affine || !affine->scale ||
        !affine->zero_point || affine->scale->size != affine->zero_point->size)
        return (deputy_quantization){0};
    return (deputy_quantization){
        .count = (uint32_t)affine->scale->size,
        .axis = affine->scale->size > 1 ? affine->quantized_dimension : 0,
        .scales = affine->scale->data,
        .zero_points = affine->zero_point->data,
    };
}

deputy_tensor litert_describe(const TfLiteTensor *tensor)
{
    return (deputy_tensor){
        .name = tensor->name ? tensor->name : "",
        .type = litert_type(tensor->type),
        .shape = litert_shape(tensor->dims),
        .quantization = quantization_of(tensor),
        .data = tensor->allocation_type == TFLITE_CONSTANT ? tensor->data : NULL,
        .bytes = tensor->bytes,
    };
}
