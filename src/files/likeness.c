#include "files/likeness.h"

#include "graph/tensor.h"

#include <string.h>

#define ALIKE 0.1 /* Their distance, as a share of how far their values are from their mean. */
#define RUNS 64   /* A large input is compared in so many stretches. */
#define RUN_LENGTH 64

bool likeness_holds(deputy_type type, const deputy_buffer *a, const deputy_buffer *b)
{
    if (!shape_equal(&a->shape, &b->shape) || a->bytes != b->bytes)
        return false;
    if (!a->bytes || memcmp(a->data, b->data, a->bytes) == 0)
        return true;
    deputy_tensor tensor = {.type = type, .shape = a->shape};
    size_t total = type_bits(type) ? tensor_value_count(&tensor) : 0, seen = 0;
    size_t step = total / RUNS > RUN_LENGTH ? total / RUNS : RUN_LENGTH;
    double distance = 0, sum = 0, squares = 0;
    for (size_t first = 0; first < total; first += step) {
        double x[RUN_LENGTH], y[RUN_LENGTH];
        size_t count = total - first < RUN_LENGTH ? total - first : RUN_LENGTH;
        tensor_read(&tensor, a->data, first, count, x);
        tensor_read(&tensor, b->data, first, count, y);
        for (size_t i = 0; i < count; i++) {
            distance += (x[i] - y[i]) * (x[i] - y[i]);
            sum += x[i];
            squares += x[i] * x[i];
        }
        seen += count;
    }
    return seen && distance < ALIKE * ALIKE * (squares - sum * sum / (double)seen);
}

bool likeness_is_constant(const deputy_buffer *inputs, uint32_t count)
{
    bool any = false;
    for (uint32_t i = 0; i < count; i++) {
        size_t elements = shape_elements(&inputs[i].shape);
        if (elements < 2)
            continue;
        size_t step = (inputs[i].bytes + elements - 1) / elements;
        if (memcmp(inputs[i].data, (const char *)inputs[i].data + step, inputs[i].bytes - step) !=
            0)
            return false;
        any = true;
    }
    return any;
}
