#include "check/level.h"

#include "base/vectorised.h"
#include "graph/tensor.h"

#include <float.h>
#include <math.h>

#define SAMPLED 256
#define SUMS 8 /* So many run side by side, which lets the compiler use vectors. */

/* A scan gives elements as they are stored: the least, the greatest, and then the sampled ones. */
enum { LEAST, MOST, FIRST_SAMPLED };

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* `flip` is 0 for an integer. For a float it is all bits but the sign: with those flipped in a
 * negative one, floats are ordered like integers, with NaN beyond infinity at either end. */
#define SCAN(name, type, flip)                                                                     \
    VECTORISED static void name(const void *data, size_t count, size_t sampled, void *out)         \
    {                                                                                              \
        const type *values = data;                                                                 \
        type *found = out, least = ORDER(type, values[0], flip), most = least;                     \
        for (size_t i = 0; i < count; i++) {                                                       \
            type value = ORDER(type, values[i], flip);                                             \
            least = value < least ? value : least;                                                 \
            most = value > most ? value : most;                                                    \
        }                                                                                          \
        found[LEAST] = ORDER(type, least, flip);                                                   \
        found[MOST] = ORDER(type, most, flip);                                                     \
        size_t stride = (count << 8) / sampled;                                                    \
        for (size_t i = 0; i < sampled; i++)                                                       \
            found[FIRST_SAMPLED + i] = values[i * stride >> 8];                                    \
    }
#define ORDER(type, value, flip) (type)((value) ^ (((value) >> (8 * sizeof(type) - 1)) & (flip)))
/* NOLINTEND(bugprone-macro-parentheses) */

SCAN(scan_int8, int8_t, 0)
SCAN(scan_uint8, uint8_t, 0)
SCAN(scan_int16, int16_t, 0)
SCAN(scan_uint16, uint16_t, 0)
SCAN(scan_int32, int32_t, 0)
SCAN(scan_uint32, uint32_t, 0)
SCAN(scan_int64, int64_t, 0)
SCAN(scan_uint64, uint64_t, 0)
SCAN(scan_float16, int16_t, INT16_MAX)
SCAN(scan_float32, int32_t, INT32_MAX)
SCAN(scan_float64, int64_t, INT64_MAX)

static void (*const scans[])(const void *data, size_t count, size_t sampled, void *out) = {
    [DEPUTY_INT8] = scan_int8,       [DEPUTY_UINT8] = scan_uint8,
    [DEPUTY_INT16] = scan_int16,     [DEPUTY_UINT16] = scan_uint16,
    [DEPUTY_INT32] = scan_int32,     [DEPUTY_UINT32] = scan_uint32,
    [DEPUTY_INT64] = scan_int64,     [DEPUTY_UINT64] = scan_uint64,
    [DEPUTY_FLOAT16] = scan_float16, [DEPUTY_BFLOAT16] = scan_float16,
    [DEPUTY_FLOAT32] = scan_float32, [DEPUTY_FLOAT64] = scan_float64,
};

static deputy_type scanned_as(deputy_type type)
{
    if (type == DEPUTY_COMPLEX64)
        return DEPUTY_FLOAT32;
    return (size_t)type < sizeof scans / sizeof *scans && scans[type] ? type : DEPUTY_UINT8;
}

VECTORISED static double mean_distance(const double *values, size_t count, double from, bool signs)
{
    double sums[SUMS] = {0}, sum = 0;
    size_t i = 0;
    for (; i + SUMS <= count; i += SUMS)
        for (size_t k = 0; k < SUMS; k++)
            sums[k] += signs ? values[i + k] - from : fabs(values[i + k] - from);
    for (; i < count; i++)
        sum += signs ? values[i] - from : fabs(values[i] - from);
    for (size_t k = 0; k < SUMS; k++)
        sum += sums[k];
    return sum / (double)count;
}

/* This is slow, but few tensors besides masks have infinities. */
static void find_finite_range(const deputy_tensor *as, const void *data, size_t count,
                              tensor_level *l)
{
    double values[SAMPLED], least = INFINITY, most = -INFINITY;
    for (size_t first = 0; first < count; first += SAMPLED) {
        size_t length = count - first < SAMPLED ? count - first : SAMPLED;
        tensor_read(as, data, first, length, values);
        for (size_t i = 0; i < length; i++) {
            least = values[i] < least && values[i] >= -DBL_MAX ? values[i] : least;
            most = values[i] > most && values[i] <= DBL_MAX ? values[i] : most;
        }
    }
    *l =
        (tensor_level){least <= most ? least : 0, least <= most ? most : 0, .has_non_finite = true};
}

tensor_level level_of(deputy_type type, const void *data, size_t bytes)
{
    const deputy_tensor as = {.type = scanned_as(type)};
    size_t count = bytes / (type_bits(as.type) / 8), sampled = count < SAMPLED ? count : SAMPLED;
    if (count == 0)
        return (tensor_level){0};
    _Alignas(8) char stored[(FIRST_SAMPLED + SAMPLED) * 8];
    double found[FIRST_SAMPLED + SAMPLED], *values = found + FIRST_SAMPLED;
    scans[as.type](data, count, sampled, stored);
    tensor_read(&as, stored, 0, FIRST_SAMPLED + sampled, found);
    tensor_level l = {found[LEAST], found[MOST], 0, false};
    if (!isfinite(l.least) || !isfinite(l.most))
        find_finite_range(&as, data, count, &l);
    for (size_t i = 0; l.has_non_finite && i < sampled; i++)
        values[i] = isfinite(values[i]) ? values[i] : l.least;
    double mean = l.least + mean_distance(values, sampled, l.least, true);
    /* The extremes alone give this much, even if the sample has missed them. */
    double floor = (l.most - l.least) / (double)count;
    l.spread = fmin(fmax(mean_distance(values, sampled, mean, false), floor), DBL_MAX / 2);
    return l;
}
