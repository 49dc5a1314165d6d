#include "check/hostile.h"

#include "format/op_indices.h"
#include "format/op_info.h"

#include <math.h>
#include <string.h>

#define FEW_VALUES 8 /* A constant this small is a parameter of its op, such as a divisor. */
#define FLOAT16_MAX 65504

const char *hostile_theme_name(hostile_theme theme)
{
    static const char *const names[HOSTILE_THEME_COUNT] = {
        "small values with ties", "negative values and halves", "values beyond 2^24",
        "values beyond 2^32", "values at the ends of their type"};
    return names[theme];
}

static bool is_wide_integer(const deputy_tensor *tensor)
{
    return tensor && !type_is_float(tensor->type) && type_bits(tensor->type) >= 32;
}

bool hostile_applies(const deputy_graph *view, const deputy_node *node)
{
    return op_describe(view, node).traits & DEPUTY_OP_DISCRETE;
}

static bool is_parameter(const deputy_tensor *tensor)
{
    return tensor && tensor->data && tensor->bytes && tensor_value_count(tensor) <= FEW_VALUES;
}

static hash hash_operand(hash h, const deputy_tensor *tensor)
{
    if (!tensor)
        return hash_int(h, -1);
    h = hash_int(hash_int(h, tensor->type),
                 (tensor->data != NULL) + 2 * !tensor->quantization.count);
    return is_parameter(tensor) ? hash_bytes(h, tensor->data, tensor->bytes) : h;
}

hash hostile_key(const deputy_graph *view, const deputy_node *node)
{
    hash h = hash_int(hash_text(hash_text(HASH_START, node->op), node->domain), node->version);
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        const deputy_attribute *a = &node->attributes[i];
        h = hash_bytes(hash_text(h, a->name), a->values, attribute_bytes(a));
    }
    for (int32_t i = 0; i < (int32_t)node->input_count; i++)
        h = hash_operand(h, node_input(view, node, i));
    for (int32_t i = 0; i < (int32_t)node->output_count; i++)
        h = hash_operand(h, node_output(view, node, i));
    deputy_op_info info = op_describe(view, node);
    const deputy_tensor *data = node_input(view, node, info.data);
    for (int32_t i = 0; data && info.traits & DEPUTY_OP_SELECTS && i < data->shape.rank; i++)
        h = info.mixed_axes >> i & 1 ? hash_int(h, data->shape.dims[i]) : h;
    return h;
}

/* ---- Values ---- */

static int64_t between(uint64_t *seed, int64_t least, int64_t most)
{
    return least + (int64_t)(random_next(seed) % (uint64_t)(most - least + 1));
}

/* Either sign, and at most a few units away from a power of two half of the time. */
static int64_t around_powers(uint64_t *seed, int least_power, int most_power)
{
    int64_t power = INT64_C(1) << between(seed, least_power, most_power);
    int64_t value =
        power + (random_next(seed) & 1 ? between(seed, -2, 3) : between(seed, 0, power - 1));
    return random_next(seed) & 3 ? value : -value;
}

/* Only the low `bits` of the result count. */
static uint64_t draw_integer(hostile_theme theme, unsigned bits, uint64_t *seed)
{
    if (theme == HOSTILE_TIES)
        return (uint64_t)between(seed, 0, 2);
    if (theme == HOSTILE_NEGATIVES || random_next(seed) % 4 == 0)
        return (uint64_t)between(seed, -9, 9);
    if (theme == HOSTILE_BEYOND_FLOAT32 && bits >= 32)
        return (uint64_t)around_powers(seed, 24, 26);
    if (theme == HOSTILE_BEYOND_INT32 && bits == 64)
        return (uint64_t)around_powers(seed, 31, 35);
    if (theme != HOSTILE_ENDS)
        return (uint64_t)between(seed, 0, 100);
    if (random_next(seed) & 1)
        return random_next(seed);
    return (UINT64_C(1) << (bits - 1)) + (uint64_t)between(seed, -3, 3);
}

static double draw_real(hostile_theme theme, bool holds_wide_values, uint64_t *seed)
{
    if (theme == HOSTILE_TIES)
        return (double)between(seed, -1, 1);
    if (holds_wide_values && theme == HOSTILE_BEYOND_FLOAT32)
        return (double)around_powers(seed, 22, 26) / 2;
    if (holds_wide_values && theme == HOSTILE_BEYOND_INT32)
        return (double)around_powers(seed, 31, 35);
    return (double)between(seed, -32, 32) / 4;
}

/* Now and then gives one of the node's own parameters, so that a comparison with it meets a tie. */
static bool draw_parameter(const hostile_subject *s, deputy_type type, uint64_t *seed, double *out)
{
    const deputy_tensor *constant =
        node_input(&s->slice->view, s->node, (int32_t)between(seed, 0, 4 * s->node->input_count));
    if (!is_parameter(constant) || constant->type != type || constant->quantization.count)
        return false;
    tensor_read(constant, constant->data,
                (size_t)between(seed, 0, (int64_t)tensor_value_count(constant) - 1), 1, out);
    return fabs(*out) < 0x1p53;
}

static void fill_reals(const hostile_subject *s, const deputy_tensor *tensor, bool may_divide,
                       hostile_theme theme, uint64_t *seed, void *out)
{
    const deputy_graph *view = &s->slice->view;
    const deputy_tensor *result = node_output(view, s->node, 0);
    bool is_full = s->precision == DEPUTY_PRECISION_FLOAT32 && type_bits(tensor->type) >= 32;
    bool is_cast =
        result && op_describe(view, s->node).kind == DEPUTY_OP_CAST && result->type != DEPUTY_BOOL;
    /* A cast to a type that cannot hold the value has no one right answer. */
    double ends[] = {-INFINITY, INFINITY};
    if (is_cast) {
        uint64_t stored[2] = {0};
        tensor_write(&(deputy_tensor){.type = result->type}, stored, 0, 2, ends);
        tensor_read(&(deputy_tensor){.type = result->type}, stored, 0, 2, ends);
    }
    for (size_t i = 0, count = tensor_value_count(tensor); i < count; i++) {
        double value;
        if (!is_full || !draw_parameter(s, tensor->type, seed, &value))
            value = draw_real(theme, is_full, seed);
        value = fmin(fmax(value, ends[0] / 2), ends[1] / 2);
        tensor_write(tensor, out, i, 1, &(double){may_divide && value == 0 ? 1 : value});
    }
}

/* Deputy runs only on little-endian processors, where the low bytes come first. */
static void fill_integers(const hostile_subject *s, const deputy_tensor *tensor, bool may_divide,
                          hostile_theme theme, uint64_t *seed, void *out)
{
    unsigned bits = type_bits(tensor->type) < 8 ? 8 : type_bits(tensor->type);
    uint64_t mask = UINT64_MAX >> (64 - bits), least = UINT64_C(1) << (bits - 1);
    for (size_t at = 0; at < tensor->bytes; at += bits / 8) {
        double parameter;
        uint64_t value = draw_parameter(s, tensor->type, seed, &parameter)
                             ? (uint64_t)((int64_t)parameter + between(seed, -1, 1))
                             : draw_integer(theme, bits, seed);
        value &= mask;
        /* The processor traps on a divisor of 0, and on the least integer divided by -1. */
        if (tensor->type == DEPUTY_BOOL)
            value = random_next(seed) & 1;
        else if ((may_divide && value == 0) || (is_wide_integer(tensor) && value == least))
            value++;
        memcpy((char *)out + at, &value, bits / 8);
    }
}

static void fill_indices(const index_limits *limits, const deputy_tensor *tensor, uint64_t *seed,
                         void *out)
{
    for (size_t i = 0, count = tensor_value_count(tensor); i < count; i++) {
        int64_t least = limits->least[i % limits->width], most = limits->most[i % limits->width];
        const int64_t picks[] = {least, most, between(seed, least, most > least ? most : least)};
        tensor_write(
            tensor, out, i, 1,
            &(double){(double)picks[random_next(seed) % 8 < 6 ? 2 : random_next(seed) & 1]});
    }
}

void hostile_fill(const hostile_subject *s, uint32_t input, hostile_theme theme, uint64_t *seed,
                  void *out)
{
    const deputy_graph *view = &s->slice->view;
    int32_t t = view->inputs[input];
    const deputy_tensor *tensor = &view->tensors[t];
    bool may_divide = s->node->input_count == 2 && s->node->inputs[1] == t;
    index_limits limits;
    if (op_index_limits(view, s->node, &limits) && limits.tensor == t)
        fill_indices(&limits, tensor, seed, out);
    else if (type_is_float(tensor->type))
        fill_reals(s, tensor, may_divide, theme, seed, out);
    else
        fill_integers(s, tensor, may_divide, theme, seed, out);
}

/* ---- The verdict ---- */

static double value_at(const deputy_tensor *tensor, const void *data, size_t i)
{
    double value;
    tensor_read(&(deputy_tensor){.type = tensor->type}, data, i, 1, &value);
    return value;
}

/* A coarse mode may round every value of a tensor as it does the greatest. */
static double coarse_step(const hostile_subject *s, const deputy_tensor *tensor,
                          const void *reference)
{
    double peak = 0;
    for (size_t i = 0, count = tensor_value_count(tensor); i < count; i++) {
        double size = fabs(value_at(tensor, reference, i));
        peak = size <= FLOAT16_MAX ? fmax(peak, size) : peak;
    }
    return peak / (s->precision == DEPUTY_PRECISION_INT8 ? 100 : 128);
}

static size_t first_wrong_real(const hostile_subject *s, const deputy_tensor *tensor,
                               const void *value, const void *reference)
{
    bool is_full = s->precision == DEPUTY_PRECISION_FLOAT32 && type_bits(tensor->type) >= 32;
    double step = is_full ? 0x1p-20 : coarse_step(s, tensor, reference);
    for (size_t i = 0, count = tensor_value_count(tensor); i < count; i++) {
        double got = value_at(tensor, value, i), wanted = value_at(tensor, reference, i);
        /* A mask's "minus infinity" does its work at any great magnitude. */
        bool both_are_vast =
            !is_full && fabs(wanted) > FLOAT16_MAX && got / copysign(FLOAT16_MAX, wanted) >= 1;
        if (got != wanted && !(isnan(got) && isnan(wanted)) && !both_are_vast &&
            !(fabs(got - wanted) <= step))
            return i;
    }
    return SIZE_MAX;
}

size_t hostile_first_wrong(const hostile_subject *s, const void *value, const void *reference)
{
    const graph *g = s->slice;
    const deputy_tensor *tensor = &g->tensors[g->outputs[0]];
    if (type_is_float(tensor->type))
        return first_wrong_real(s, tensor, value, reference);
    bool is_quantized =
        tensor->quantization.count ||
        op_describe(&g->view, &g->nodes[g->producer[g->outputs[0]]]).kind == DEPUTY_OP_QUANTIZE;
    size_t size = type_bits(tensor->type) / 8; /* A double cannot tell all 64-bit integers apart. */
    for (size_t i = 0, count = tensor_value_count(tensor); i < count; i++) {
        double distance = fabs(value_at(tensor, value, i) - value_at(tensor, reference, i));
        if (is_quantized ? distance > 1
                         : distance > 0 || memcmp((const char *)value + i * size,
                                                  (const char *)reference + i * size, size) != 0)
            return i;
    }
    return SIZE_MAX;
}
