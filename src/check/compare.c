#include "check/compare.h"

#include "check/changes.h"
#include "graph/range.h"

#include <float.h>
#include <math.h>

/* A channel is quiet if the largest is this many times its size. Quiet channels inherit some
 * rounding from the others, so their scale is raised by QUIET_SLACK. */
#define QUIET 32
#define QUIET_SLACK 4
#define LEAST_PLACES 8 /* It takes this many values to tell a channel's scale. */
/* Rounding is relative to a value with its offset, so no scale shrinks by more than these. */
#define MOST_OFFSET 16
#define MOST_QUIET 4096
#define LEAST_STEPS 32 /* Nor does a scale shrink below so many quantisation steps. */
/* Engines round a sigmoid's least results as coarsely as its greatest. */
#define SIGMOID_ROUNDING (2 * FLT_EPSILON)
/* Chosen real numbers that differ by more than this share are other choices. */
#define CLOSE 0.02
#define CLOSE_IF_QUANTIZED 0.1

static double square(double x)
{
    return x * x;
}

/* Where the classes or channels are. An image's two sides are usually equal, or else longer. */
static int32_t class_axis(const deputy_shape *shape)
{
    const int64_t *n = shape->dims;
    if (shape->rank == 4)
        return n[1] != n[2] && (n[2] == n[3] || n[1] < n[3]) ? 1 : 3;
    return shape->rank - 1;
}

static void measure_quiet_channels(const output_part *p, const sweep *s, size_t length,
                                   difference *d)
{
    if (p->kind != PART_VALUES || length > MOST_CHANNELS || s->rows < LEAST_PLACES)
        return;
    double loudest = 0;
    for (size_t c = 0; c < length; c++)
        loudest = fmax(loudest, s->channel_scales[c]);
    double least = fmax(loudest / square(MOST_QUIET),
                        square(LEAST_STEPS * p->step / QUIET_SLACK) * (double)s->rows);
    difference found = {0};
    for (size_t c = 0; c < length; c++) {
        double scale = s->channel_scales[c];
        if (scale * square(QUIET) >= loudest)
            continue;
        bool is_quieter = scale * square(QUIET * QUIET) < loudest;
        ratio *band = &found.measures[is_quieter ? MEASURE_QUIETER : MEASURE_QUIET];
        band->error += s->channel_errors[c];
        band->scale += square(QUIET_SLACK) * fmax(scale, least);
    }
    for (error_measure m = MEASURE_QUIET; m <= MEASURE_QUIETER; m++)
        if (difference_measure(&found, m) >= difference_measure(d, m) &&
            found.measures[m].scale > 0)
            d->measures[m] = found.measures[m];
}

static void measure_without_offsets(const output_part *p, const sweep *s, difference *d)
{
    double least = fmax(s->whole.scale / square(MOST_OFFSET),
                        square(LEAST_STEPS * p->step) * (double)d->elements);
    d->measures[MEASURE_CENTRED] = (ratio){fmax(s->whole.error - s->offsets.error, 0),
                                           fmax(s->whole.scale - s->offsets.scale, least)};
}

/* A margin counts against its row's top score, or the part's usual size if that is larger. Two
 * quantisation steps of it may be rounding alone. */
static void measure_lost_margin(const output_part *p, const sweep *s, difference *d)
{
    double margin = s->widest_margin - 2 * p->step;
    const ratio *usual = &d->measures[d->measures[MEASURE_CENTRED].scale > 0];
    double size = sqrt(usual->scale / (double)d->elements);
    if (p->kind == PART_MASK)
        d->lost_margin = fmax(s->widest_crossing - p->step, 0);
    else if (margin > 0)
        d->lost_margin =
            fmax(d->lost_margin, margin / fmax(s->widest_margin / s->widest_share, size));
}

static difference compare_values(const output_part *p, const operands *both, const strided *place)
{
    const deputy_shape *shape = &place->shape;
    int32_t axis = class_axis(shape);
    size_t length = axis < 0 ? 1 : (size_t)shape->dims[axis];
    sweep s = {.finds_crossings = p->kind == PART_MASK,
               .has_no_offsets = p->kind == PART_PROBABILITIES};
    sweep_rows(both, place, axis, &s);
    difference d = {.measures[MEASURE_WHOLE] = s.whole,
                    .products = s.products,
                    .max_abs = s.max_abs,
                    .elements = shape_elements(shape),
                    .rows = s.rows,
                    .rows_agreeing = s.rows - s.rows_changed};
    if (p->kind == PART_MASK && s.max_abs <= SIGMOID_ROUNDING)
        d.measures[MEASURE_WHOLE].error = d.products = 0;
    /* Short rows at many places are boxes, points or colours. */
    if (p->kind == PART_PROBABILITIES ||
        (p->kind == PART_VALUES && length >= (shape->rank > 2 ? 8 : 3))) {
        d.rankings = s.rows;
        d.upsets = s.upsets;
    }
    /* The few channels of a picture share its brightness, which is no offset. */
    if (p->kind == PART_VALUES && length >= (shape->rank == 4 ? 8 : 3))
        measure_without_offsets(p, &s, &d);
    measure_quiet_channels(p, &s, length, &d);
    measure_lost_margin(p, &s, &d);
    /* With three axes, the channels may also come before the places. */
    if (shape->rank == 3 && shape->dims[1] > 1 && shape->dims[1] < shape->dims[2] &&
        shape->dims[1] <= MOST_CHANNELS && p->kind != PART_MASK) {
        s = (sweep){0};
        sweep_rows(both, place, 1, &s);
        measure_quiet_channels(p, &s, (size_t)shape->dims[1], &d);
        measure_lost_margin(p, &s, &d);
    }
    return d;
}

/* The one axis in which two shapes differ, `otherwise` if in none, or else DEPUTY_NO_AXIS. */
static int32_t varying_axis(const deputy_shape *a, const deputy_shape *b, int32_t otherwise)
{
    int32_t axis = otherwise < a->rank ? otherwise : DEPUTY_NO_AXIS;
    uint32_t count = 0;
    for (int32_t i = 0; i < a->rank && a->rank == b->rank; i++) {
        axis = a->dims[i] != b->dims[i] ? i : axis;
        count += a->dims[i] != b->dims[i];
    }
    return a->rank == b->rank && count <= 1 ? axis : DEPUTY_NO_AXIS;
}

/* A complex element is two real ones. */
static strided as_reals(const deputy_tensor *tensor, strided place)
{
    if (tensor->type != DEPUTY_COMPLEX64)
        return place;
    strided runs = strided_without(&place, DEPUTY_NO_AXIS);
    int32_t last = runs.shape.rank - 1;
    runs.offset *= 2;
    for (int32_t i = 0; i <= last; i++)
        runs.strides[i] *= 2;
    if (runs.strides[last] == 2) {
        runs.shape.dims[last] *= 2;
        runs.strides[last] = 1;
    } else if (runs.shape.rank < DEPUTY_MAX_RANK) {
        runs.shape.dims[runs.shape.rank] = 2;
        runs.strides[runs.shape.rank++] = 1;
    }
    return runs;
}

static bool has_fitting_shapes(const deputy_tensor *tensor, const deputy_buffer *got,
                               const deputy_buffer *wanted)
{
    if (!tensor_varies(tensor))
        return shape_elements(&wanted->shape) == shape_elements(&tensor->shape);
    deputy_shape open = tensor_open_shape(tensor);
    if (!tensor_has_length(tensor))
        open.rank = DEPUTY_OPEN;
    return !shape_is_open(&got->shape) && !shape_is_open(&wanted->shape) &&
           shape_fits(&got->shape, &open) && shape_fits(&wanted->shape, &open);
}

difference compare_part(const output_part *p, const deputy_buffer *got, const deputy_buffer *wanted)
{
    if (!has_fitting_shapes(p->tensor, got, wanted))
        return (difference){.elements = shape_elements(&p->place.shape), .max_abs = INFINITY};
    strided ours = as_reals(p->tensor, part_place(p, &got->shape));
    strided theirs = as_reals(p->tensor, part_place(p, &wanted->shape));
    deputy_tensor tensor = *p->tensor;
    tensor.shape = tensor_varies(&tensor) ? wanted->shape : tensor.shape;
    operands both = {&tensor, got->data, wanted->data};
    double closeness = p->is_coarse ? CLOSE_IF_QUANTIZED : CLOSE;
    int32_t axis = varying_axis(&ours.shape, &theirs.shape, p->list_axis);
    difference d = {.elements = shape_elements(&theirs.shape)};
    if (!shape_equal(&ours.shape, &theirs.shape) && (p->kind != PART_LIST || axis < 0))
        d.max_abs = INFINITY;
    else if (!type_bits(tensor.type))
        return d;
    else if (p->kind == PART_LIST && axis >= 0)
        d.measures[MEASURE_CHANGES] = changes_in_list(&both, &ours, &theirs, axis, closeness);
    else if (part_is_discrete(p))
        d.measures[MEASURE_CHANGES] = changes_in_place(&both, &theirs, closeness);
    else if (d.elements)
        d = compare_values(p, &both, &theirs);
    return d;
}

difference difference_between(const deputy_tensor *tensor, const void *got, const void *wanted)
{
    deputy_buffer ours = {(void *)got, tensor->bytes, tensor->shape};
    deputy_buffer theirs = {(void *)wanted, tensor->bytes, tensor->shape};
    output_part whole = part_of_tensor(tensor);
    difference d = compare_part(&whole, &ours, &theirs);
    if (!part_is_discrete(&whole))
        return d;
    whole.kind = PART_PROBABILITIES;
    difference values = compare_part(&whole, &ours, &theirs);
    values.measures[MEASURE_CHANGES] = d.measures[MEASURE_CHANGES];
    values.rows = values.rows_agreeing = 0;
    return values;
}
