#include "check/strided.h"

#include "graph/tensor.h"

strided strided_whole(const deputy_shape *shape)
{
    strided s = {.shape = *shape};
    size_t stride = 1;
    for (int32_t i = shape->rank; i-- > 0; stride *= (size_t)shape->dims[i])
        s.strides[i] = stride;
    return s;
}

/* Adds an axis at the end, or lengthens the last one if the new axis continues it. */
static void append(strided *s, int64_t length, size_t stride)
{
    int32_t last = s->shape.rank - 1;
    if (length == 1)
        return;
    if (last >= 0 && s->strides[last] == stride * (size_t)length) {
        s->shape.dims[last] *= length;
    } else {
        last = s->shape.rank++;
        s->shape.dims[last] = length;
    }
    s->strides[last] = stride;
}

bool strided_reshape(const strided *from, const deputy_shape *shape, strided *out)
{
    if (!shape_elements(shape) || shape_elements(shape) != shape_elements(&from->shape))
        return false;
    strided runs = {0};
    for (int32_t i = 0; i < from->shape.rank; i++)
        append(&runs, from->shape.dims[i], from->strides[i]);
    *out = (strided){.shape = *shape, .offset = from->offset};
    int32_t run = runs.shape.rank - 1;
    for (int32_t i = shape->rank; i-- > 0 && run >= 0;) {
        if (runs.shape.dims[run] % shape->dims[i] != 0)
            return false;
        out->strides[i] = runs.strides[run];
        runs.strides[run] *= (size_t)shape->dims[i];
        runs.shape.dims[run] /= shape->dims[i];
        run -= runs.shape.dims[run] == 1;
    }
    return true;
}

strided strided_without(const strided *from, int32_t axis)
{
    strided rest = {.offset = from->offset};
    for (uint32_t taken = axis < 0 ? 0 : 1U << axis;;) {
        int32_t next = -1;
        for (int32_t i = 0; i < from->shape.rank; i++)
            if (!(taken >> i & 1) && (next < 0 || from->strides[i] > from->strides[next]))
                next = i;
        if (next < 0)
            break;
        taken |= 1U << next;
        append(&rest, from->shape.dims[next], from->strides[next]);
    }
    return rest.shape.rank ? rest : (strided){{1, {1}}, from->offset, {1}};
}

size_t strided_run_start(const strided *s, size_t n)
{
    size_t start = s->offset;
    for (int32_t i = s->shape.rank - 1; i-- > 0; n /= (size_t)s->shape.dims[i])
        start += n % (size_t)s->shape.dims[i] * s->strides[i];
    return start;
}
