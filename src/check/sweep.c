#include "check/sweep.h"

#include "base/vectorised.h"
#include "graph/tensor.h"

#include <math.h>
#include <string.h>

#define TILE 256
#define NEAR_TIE 0.1 /* Of the top score. */
#define LONG_ROW 48  /* Shorter rows are taken many at a time, one in each lane. */

/* Up to TILE elements of each side. */
typedef struct tile {
    double got[TILE], wanted[TILE];
    size_t count;
} tile;

typedef struct tile_sums {
    double errors, scales, products, max_abs;
} tile_sums;

/* One row, so far. */
typedef struct row {
    double error_sum, wanted_sum, top_got, top_wanted, wanted_at_top;
} row;

/* The same for each of a tile's lanes. */
typedef struct lanes {
    double error_sum[TILE], wanted_sum[TILE], top_got[TILE], top_wanted[TILE], wanted_at_top[TILE];
} lanes;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LOADER(name, type)                                                                         \
    VECTORISED static void name(const char *data, size_t stride, size_t count, double zero,        \
                                double scale, double *restrict out)                                \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            type value;                                                                            \
            memcpy(&value, data + i * stride * sizeof value, sizeof value);                        \
            out[i] = ((double)value - zero) * scale;                                               \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

LOADER(load_float32, float)
LOADER(load_int8, int8_t)
LOADER(load_uint8, uint8_t)

static void load(const deputy_tensor *tensor, const char *data, size_t first, size_t stride,
                 size_t count, double *out)
{
    const deputy_quantization *q = &tensor->quantization;
    if (tensor->type == DEPUTY_FLOAT32)
        load_float32(data + first * sizeof(float), stride, count, 0, 1, out);
    else if ((tensor->type == DEPUTY_INT8 || tensor->type == DEPUTY_UINT8) && q->count <= 1)
        (tensor->type == DEPUTY_INT8 ? load_int8 : load_uint8)(data + first, stride, count,
                                                               q->count ? q->zero_points[0] : 0,
                                                               q->count ? q->scales[0] : 1, out);
    else if (stride == 1)
        tensor_read(tensor, data, first, count, out);
    else
        for (size_t i = 0; i < count; i++)
            tensor_read(tensor, data, first + i * stride, 1, &out[i]);
}

VECTORISED static tile_sums sum_tile(const tile *t)
{
    double errors = 0, scales = 0, products = 0, most = 0;
#pragma omp simd reduction(+ : errors, scales, products) reduction(max : most)
    for (size_t i = 0; i < t->count; i++) {
        double error = t->got[i] - t->wanted[i];
        errors += error * error;
        scales += t->wanted[i] * t->wanted[i];
        products += error * t->wanted[i];
        most = most > fabs(error) ? most : fabs(error);
    }
    return (tile_sums){errors, scales, products, most};
}

VECTORISED static double widest_crossing(const tile *t)
{
    double widest = 0;
#pragma omp simd reduction(max : widest)
    for (size_t i = 0; i < t->count; i++) {
        double margin = copysign(1, 0.5 - t->got[i]) * (t->wanted[i] - 0.5);
        widest = widest > margin ? widest : margin;
    }
    return widest;
}

/* Zeroes each NaN and infinity, and says whether both sides had the same ones. */
static bool clear_non_finite(tile *t)
{
    bool agree = true;
    for (size_t i = 0; i < t->count; i++) {
        double error = t->got[i] - t->wanted[i];
        if (isfinite(error * error + t->wanted[i] * t->wanted[i]))
            continue;
        agree &= t->got[i] == t->wanted[i] || (isnan(t->got[i]) && isnan(t->wanted[i])) ||
                 fabs(error) < 1e-6 * fabs(t->wanted[i]); /* Doubles too vast to square. */
        t->got[i] = t->wanted[i] = 0;
    }
    return agree;
}

/* Loads a tile, and adds what does not depend on rows. */
static tile_sums take_tile(const operands *both, size_t first, size_t stride, size_t count, tile *t,
                           sweep *sums)
{
    t->count = count < TILE ? count : TILE;
    load(both->tensor, both->got, first, stride, t->count, t->got);
    load(both->tensor, both->wanted, first, stride, t->count, t->wanted);
    tile_sums own = sum_tile(t);
    if (!isfinite(own.errors + own.scales)) {
        sums->max_abs = clear_non_finite(t) ? sums->max_abs : INFINITY;
        own = sum_tile(t);
    }
    sums->whole.error += own.errors;
    sums->whole.scale += own.scales;
    sums->products += own.products;
    sums->max_abs = sums->max_abs > own.max_abs ? sums->max_abs : own.max_abs;
    if (sums->finds_crossings && own.max_abs > sums->widest_crossing)
        sums->widest_crossing = fmax(sums->widest_crossing, widest_crossing(t));
    return own;
}

static void end_row(const row *r, size_t length, sweep *sums)
{
    double each = 1 / (double)length;
    sums->offsets.error += r->error_sum * r->error_sum * each;
    sums->offsets.scale += r->wanted_sum * r->wanted_sum * each;
    sums->rows++;
    double margin = r->top_wanted - r->wanted_at_top;
    if (margin <= 0)
        return;
    sums->rows_changed++;
    double offset = sums->has_no_offsets ? 0 : r->wanted_sum * each;
    sums->upsets += margin > NEAR_TIE * (r->top_wanted - offset);
    if (margin > sums->widest_margin) {
        sums->widest_margin = margin;
        sums->widest_share = margin / (r->top_wanted - r->wanted_sum * each);
    }
}

/* ---- Long rows, one at a time ---- */

VECTORISED static void extend_row(const tile *t, row *r)
{
    double errors = 0, wanted = 0, top_got = -INFINITY, top_wanted = r->top_wanted;
#pragma omp simd reduction(+ : errors, wanted) reduction(max : top_got, top_wanted)
    for (size_t i = 0; i < t->count; i++) {
        errors += t->got[i] - t->wanted[i];
        wanted += t->wanted[i];
        top_got = top_got > t->got[i] ? top_got : t->got[i];
        top_wanted = top_wanted > t->wanted[i] ? top_wanted : t->wanted[i];
    }
    r->error_sum += errors;
    r->wanted_sum += wanted;
    r->top_wanted = top_wanted;
    if (top_got <= r->top_got)
        return;
    size_t at = 0;
    while (at + 1 < t->count && t->got[at] != top_got)
        at++;
    r->top_got = top_got;
    r->wanted_at_top = t->wanted[at];
}

VECTORISED static void add_to_channels(const tile *t, double *restrict errors,
                                       double *restrict scales)
{
    for (size_t i = 0; i < t->count; i++) {
        errors[i] += (t->got[i] - t->wanted[i]) * (t->got[i] - t->wanted[i]);
        scales[i] += t->wanted[i] * t->wanted[i];
    }
}

static void sweep_one_row(const operands *both, size_t first, size_t stride, size_t length,
                          sweep *sums)
{
    tile t;
    row r = {.top_got = -INFINITY, .top_wanted = -INFINITY};
    for (size_t c = 0; c < length; c += TILE) {
        take_tile(both, first + c * stride, stride, length - c, &t, sums);
        extend_row(&t, &r);
        if (length <= MOST_CHANNELS)
            add_to_channels(&t, sums->channel_errors + c, sums->channel_scales + c);
    }
    end_row(&r, length, sums);
}

/* ---- Rows side by side ---- */

VECTORISED static void extend_lanes(const tile *restrict t, lanes *restrict l)
{
#pragma omp simd
    for (size_t i = 0; i < t->count; i++) {
        double got = t->got[i], wanted = t->wanted[i];
        double top_got = l->top_got[i], top_wanted = l->top_wanted[i], at = l->wanted_at_top[i];
        l->error_sum[i] += got - wanted;
        l->wanted_sum[i] += wanted;
        l->wanted_at_top[i] = got > top_got ? wanted : at;
        l->top_got[i] = top_got > got ? top_got : got;
        l->top_wanted[i] = top_wanted > wanted ? top_wanted : wanted;
    }
}

static void sweep_lanes(const operands *both, size_t first, size_t lane_stride, size_t count,
                        size_t stride, size_t length, sweep *sums)
{
    tile t;
    lanes l;
    count = count < TILE ? count : TILE;
    for (size_t i = 0; length > 1 && i < count; i++) {
        l.error_sum[i] = l.wanted_sum[i] = l.wanted_at_top[i] = 0;
        l.top_got[i] = l.top_wanted[i] = -INFINITY;
    }
    for (size_t c = 0; c < length; c++) {
        tile_sums own = take_tile(both, first + c * stride, lane_stride, count, &t, sums);
        if (length > 1)
            extend_lanes(&t, &l);
        if (length <= MOST_CHANNELS) {
            sums->channel_errors[c] += own.errors;
            sums->channel_scales[c] += own.scales;
        }
    }
    for (size_t i = 0; length > 1 && i < count; i++)
        end_row(&(row){l.error_sum[i], l.wanted_sum[i], l.top_got[i], l.top_wanted[i],
                       l.wanted_at_top[i]},
                length, sums);
}

void sweep_rows(const operands *both, const strided *place, int32_t axis, sweep *sums)
{
    size_t length = axis < 0 ? 1 : (size_t)place->shape.dims[axis];
    size_t stride = axis < 0 ? 1 : place->strides[axis];
    strided rest = strided_without(place, axis);
    size_t run = (size_t)rest.shape.dims[rest.shape.rank - 1];
    size_t lane_stride = rest.strides[rest.shape.rank - 1];
    bool is_long = length > 1 && ((stride == 1 && length >= LONG_ROW) || run < 4);
    for (size_t n = 0; run && length && n < shape_elements(&rest.shape) / run; n++) {
        size_t start = strided_run_start(&rest, n);
        for (size_t i = 0; i < run; i += is_long ? 1 : TILE)
            if (is_long)
                sweep_one_row(both, start + i * lane_stride, stride, length, sums);
            else
                sweep_lanes(both, start + i * lane_stride, lane_stride, run - i, stride, length,
                            sums);
    }
}
