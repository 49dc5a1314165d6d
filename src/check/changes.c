#include "check/changes.h"

#include "graph/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define REACH 16 /* A row that has moved this far is a whole change. */

static bool is_same(const operands *both, size_t got_at, size_t wanted_at, double closeness)
{
    const deputy_tensor *tensor = both->tensor;
    size_t bytes = type_bits(tensor->type) / 8;
    if (bytes && memcmp((const char *)both->got + got_at * bytes,
                        (const char *)both->wanted + wanted_at * bytes, bytes) == 0)
        return true;
    bool is_real = type_is_float(tensor->type) || tensor->quantization.count;
    if (bytes && !is_real && tensor->type != DEPUTY_BOOL)
        return false;
    double got = 0;
    double wanted = 0;
    tensor_read(tensor, both->got, got_at, 1, &got);
    tensor_read(tensor, both->wanted, wanted_at, 1, &wanted);
    if (tensor->type == DEPUTY_BOOL)
        return !got == !wanted;
    /* Scores and coordinates run from about 0 to 1 or more, so those near 0 get a little room. */
    return fabs(got - wanted) <= is_real * closeness * fmax(fabs(wanted), 0.25) ||
           (isnan(got) && isnan(wanted));
}

ratio changes_in_place(const operands *both, const strided *place, double closeness)
{
    strided runs = strided_without(place, DEPUTY_NO_AXIS);
    size_t length = (size_t)runs.shape.dims[runs.shape.rank - 1];
    size_t stride = runs.strides[runs.shape.rank - 1];
    size_t total = shape_elements(&place->shape);
    size_t changed = 0;
    for (size_t n = 0; n * length < total; n++)
        for (size_t i = 0, at = strided_run_start(&runs, n); i < length; i++, at += stride)
            changed += !is_same(both, at, at, closeness);
    return (ratio){(double)changed, (double)total};
}

typedef struct lists {
    const operands *both;
    const strided *got, *wanted;
    int32_t axis;
    double closeness;
    size_t width;   /* How many elements a row has. */
    bool *is_taken; /* For each row of `got`. Without it, rows are compared where they stand. */
} lists;

/* Where an element is, given its list, its row and its position in the row. */
static size_t locate(const strided *s, int32_t axis, size_t list, size_t row, size_t i)
{
    size_t at = s->offset + row * s->strides[axis];
    for (int32_t d = s->shape.rank; d-- > 0;) {
        size_t *rest = d > axis ? &i : &list;
        if (d == axis)
            continue;
        at += *rest % (size_t)s->shape.dims[d] * s->strides[d];
        *rest /= (size_t)s->shape.dims[d];
    }
    return at;
}

static bool is_match(const lists *l, size_t list, int64_t got_row, int64_t wanted_row)
{
    if (got_row < 0 || got_row >= l->got->shape.dims[l->axis] ||
        (l->is_taken && l->is_taken[got_row]))
        return false;
    for (size_t i = 0; i < l->width; i++)
        if (!is_same(l->both, locate(l->got, l->axis, list, (size_t)got_row, i),
                     locate(l->wanted, l->axis, list, (size_t)wanted_row, i), l->closeness))
            return false;
    return true;
}

/* Each row is first sought as far from its place as the last one was found, so a row that is added
 * or dropped does not count against all that follow. */
static double changes_in_one(const lists *l, size_t list, int64_t longest)
{
    double changes = (double)longest;
    int64_t shift = 0;
    for (int64_t row = 0; row < l->wanted->shape.dims[l->axis]; row++) {
        for (int64_t k = 0; k < (l->is_taken ? 2 * REACH - 1 : 1); k++) {
            int64_t moved = k % 2 ? -(k + 1) / 2 : k / 2;
            if (!is_match(l, list, row + shift + moved, row))
                continue;
            shift += moved;
            changes -= 1 - fabs((double)moved) / REACH;
            if (l->is_taken)
                l->is_taken[row + shift] = true;
            break;
        }
    }
    return changes;
}

ratio changes_in_list(const operands *both, const strided *got, const strided *wanted, int32_t axis,
                      double closeness)
{
    size_t got_rows = (size_t)got->shape.dims[axis];
    int64_t longest = got->shape.dims[axis] > wanted->shape.dims[axis] ? got->shape.dims[axis]
                                                                       : wanted->shape.dims[axis];
    lists l = {both, got, wanted, axis, closeness, 1, malloc(got_rows + 1)};
    size_t count = 1;
    for (int32_t d = 0; d < wanted->shape.rank; d++)
        if (d != axis)
            *(d < axis ? &count : &l.width) *= (size_t)wanted->shape.dims[d];
    ratio sum = {0, (double)count * (double)longest};
    for (size_t list = 0; list < count; list++) {
        if (l.is_taken)
            memset(l.is_taken, 0, got_rows);
        sum.error += changes_in_one(&l, list, longest);
    }
    free(l.is_taken);
    return sum;
}
