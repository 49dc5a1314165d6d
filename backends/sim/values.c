#include "values.h"

#include <math.h>
#include <string.h>

#define FEW_VALUES 8 /* So few are an op's parameters, such as a resize's scales. */

static float to_half(float value)
{
    if (fabsf(value) >= 65520)
        return copysignf(INFINITY, value);
    if (!(fabsf(value) >= 0x1p-14f))
        return nearbyintf(value * 0x1p24f) * 0x1p-24f;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + 0xfff + (bits >> 13 & 1)) & ~UINT32_C(0x1fff);
    memcpy(&value, &bits, sizeof bits);
    return value;
}

bool values_are_rounded(const deputy_tensor *t, deputy_precision precision)
{
    if (t->type != DEPUTY_FLOAT32 || precision != DEPUTY_PRECISION_FLOAT16)
        return false;
    return t->shape.rank > 1 || t->bytes / sizeof(float) > FEW_VALUES;
}

void values_round(const deputy_tensor *t, deputy_precision precision, void *data)
{
    if (!values_are_rounded(t, precision))
        return;
    float *values = data;
    for (size_t i = 0; i < t->bytes / sizeof *values; i++)
        values[i] = to_half(values[i]);
}

/* The types that faults do arithmetic on. Integers saturate, and take NaN as their least. */
#define INTEGER_TYPES(X)                                                                           \
    X(DEPUTY_INT8, int8_t, INT8_MIN, INT8_MAX)                                                     \
    X(DEPUTY_UINT8, uint8_t, 0, UINT8_MAX)                                                         \
    X(DEPUTY_BOOL, uint8_t, 0, 1)                                                                  \
    X(DEPUTY_INT16, int16_t, INT16_MIN, INT16_MAX)                                                 \
    X(DEPUTY_UINT16, uint16_t, 0, UINT16_MAX)                                                      \
    X(DEPUTY_INT32, int32_t, INT32_MIN, INT32_MAX)                                                 \
    X(DEPUTY_UINT32, uint32_t, 0, UINT32_MAX)                                                      \
    X(DEPUTY_INT64, int64_t, -0x1p62, 0x1p62)

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-branch-clone) */
static size_t element_size(deputy_type type)
{
#define SIZE(id, stored, least, most)                                                              \
    case id:                                                                                       \
        return sizeof(stored);
    switch (type) {
        INTEGER_TYPES(SIZE)
        SIZE(DEPUTY_FLOAT32, float, 0, 0)
        SIZE(DEPUTY_FLOAT64, double, 0, 0)
    default:
        return 0;
    }
}

static double load(deputy_type type, const void *data, size_t at)
{
#define LOAD(id, stored, least, most)                                                              \
    case id: {                                                                                     \
        stored element;                                                                            \
        memcpy(&element, (const char *)data + at * sizeof element, sizeof element);                \
        return (double)element;                                                                    \
    }
    switch (type) {
        INTEGER_TYPES(LOAD)
        LOAD(DEPUTY_FLOAT32, float, 0, 0)
        LOAD(DEPUTY_FLOAT64, double, 0, 0)
    default:
        return 0;
    }
}

static void store(deputy_type type, void *data, size_t at, double value)
{
#define STORE(id, stored, least, most)                                                             \
    case id:                                                                                       \
        ((stored *)data)[at] = (stored)fmin(fmax(rint(value), least), most);                       \
        break;
    switch (type) {
        INTEGER_TYPES(STORE)
    case DEPUTY_FLOAT32:
        ((float *)data)[at] = (float)value;
        break;
    default:
        ((double *)data)[at] = value;
    }
}
/* NOLINTEND(bugprone-macro-parentheses, bugprone-branch-clone) */

typedef struct encoding {
    double scale, zero_point;
} encoding;

/* ONNX keeps these in the inputs of the node that quantises. */
static encoding encoding_of(const deputy_core *core, const deputy_graph *g,
                            const deputy_node *producer, const deputy_tensor *t)
{
    encoding e = {1, 0};
    if (t->type == DEPUTY_FLOAT32 || t->type == DEPUTY_FLOAT64)
        return e;
    if (t->quantization.count)
        return (encoding){t->quantization.scales[0], t->quantization.zero_points[0]};
    if (!producer || core->describe(g, producer).kind != DEPUTY_OP_QUANTIZE)
        return e;
    const deputy_tensor *scale = input_of(g, producer, 1);
    const deputy_tensor *zero = input_of(g, producer, 2);
    if (scale && scale->data && scale->bytes && scale->type == DEPUTY_FLOAT32)
        e.scale = load(scale->type, scale->data, 0);
    if (zero && zero->data && zero->bytes)
        e.zero_point = load(zero->type, zero->data, 0);
    return e;
}

/* Uniform, with a mean of 0 and a variance of 1. */
static double noise_at(uint64_t seed, size_t at)
{
    uint64_t x = (seed << 32 ^ at) * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 29) * UINT64_C(0x94d049bb133111eb);
    return ((double)(x >> 11) * 0x1p-52 - 1) * sqrt(3);
}

static double spoiled(const fault *f, double value, double noise)
{
    switch (f->kind) {
    case FAULT_ZERO:
        return 0;
    case FAULT_NAN:
        return NAN;
    case FAULT_OVERFLOW:
        return fabs(value) > f->size ? copysign(INFINITY, value) : value;
    case FAULT_SATURATE:
        return fabs(value) > f->size ? copysign(f->size, value) : value;
    case FAULT_SCALE:
        return value * (1 + f->size);
    default:
        return value + f->size * noise;
    }
}

/* Each element moves up one place, and the last comes first. */
static void rotate(char *data, size_t bytes, size_t element)
{
    char last[8];
    memcpy(last, data + bytes - element, element);
    memmove(data + element, data, bytes - element);
    memcpy(data, last, element);
}

static bool is_within_bounds(const fault *f, encoding e, const deputy_tensor *t, const void *data)
{
    size_t size = element_size(t->type);
    double peak = 0;
    for (size_t i = 0; (f->above || f->below) && size && i < t->bytes / size; i++)
        peak = fmax(peak, fabs((load(t->type, data, i) - e.zero_point) * e.scale));
    return (!f->above || peak > f->above) && (!f->below || peak < f->below);
}

void values_spoil(const deputy_core *core, const fault *f, const deputy_graph *g,
                  const deputy_node *producer, const deputy_tensor *t, void *data)
{
    size_t size = element_size(t->type);
    encoding e = encoding_of(core, g, producer, t);
    if (t->bytes == 0 || !is_within_bounds(f, e, t, data))
        return;
    if (f->kind == FAULT_WRONG) {
        rotate(data, t->bytes, size ? size : t->bytes % 2 ? 1 : 2);
        return;
    }
    if (size == 0) { /* All ones is NaN in every float type. */
        if (f->kind == FAULT_ZERO || f->kind == FAULT_NAN)
            memset(data, f->kind == FAULT_NAN ? 0xff : 0, t->bytes);
        return;
    }
    size_t count = t->bytes / size;
    double squares = 0;
    for (size_t i = 0; f->kind == FAULT_NOISE && i < count; i++) {
        double value = (load(t->type, data, i) - e.zero_point) * e.scale;
        squares += value * value;
    }
    double rms = sqrt(squares / (double)count);
    uint64_t seed = producer ? (uint64_t)producer->index + 1 : 0;
    for (size_t i = 0; i < count; i++) {
        double value = (load(t->type, data, i) - e.zero_point) * e.scale;
        value = spoiled(f, value, rms * noise_at(seed, i));
        store(t->type, data, i, value / e.scale + e.zero_point);
    }
}

static bool is_plain_integer(const deputy_tensor *t)
{
    return element_size(t->type) && t->type != DEPUTY_FLOAT32 && t->type != DEPUTY_FLOAT64 &&
           !t->quantization.count;
}

void values_misread(const fault *f, const deputy_tensor *t, uint64_t seed, void *data)
{
    float *floats = data;
    if (f->kind == FAULT_TIES && t->type == DEPUTY_FLOAT32)
        for (size_t i = 0; i < t->bytes / sizeof *floats; i++)
            floats[i] = noise_at(seed, i) > 0 ? nextafterf(floats[i], INFINITY) : floats[i];
    if (f->kind == FAULT_AS_FLOAT && is_plain_integer(t))
        for (size_t i = 0; i < t->bytes / element_size(t->type); i++)
            store(t->type, data, i, (float)load(t->type, data, i));
}

/* The element of `from` that broadcasting takes to place `at` of `to`. */
static size_t broadcast_from(const deputy_shape *from, const deputy_shape *to, size_t at)
{
    size_t place = 0, stride = 1;
    for (int32_t back = 1; back <= from->rank && back <= to->rank; back++) {
        size_t own = (size_t)from->dims[from->rank - back],
               whole = (size_t)to->dims[to->rank - back];
        place += at % whole % own * stride;
        at /= whole;
        stride *= own;
    }
    return place;
}

void values_unwrap(deputy_op_kind kind, const deputy_tensor *const operands[2],
                   const void *const operand_data[2], const deputy_tensor *t, void *data)
{
    if (!is_plain_integer(t) ||
        (kind != DEPUTY_OP_ADD && kind != DEPUTY_OP_SUB && kind != DEPUTY_OP_MUL))
        return;
    for (size_t i = 0; i < t->bytes / element_size(t->type); i++) {
        double x[2];
        for (int k = 0; k < 2; k++)
            x[k] = load(operands[k]->type, operand_data[k],
                        broadcast_from(&operands[k]->shape, &t->shape, i));
        double whole = kind == DEPUTY_OP_ADD   ? x[0] + x[1]
                       : kind == DEPUTY_OP_SUB ? x[0] - x[1]
                                               : x[0] * x[1];
        /* A double rounds wide integers, but by far less than a wrap moves them. */
        if (fabs(whole - load(t->type, data, i)) >
            0x1p-40 * (fabs(x[0]) + fabs(x[1]) + fabs(whole)))
            store(t->type, data, i, whole);
    }
}
