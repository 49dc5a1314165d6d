#include "probe/operand.h"

#include "base/text.h"
#include "base/words.h"

#include <math.h>
#include <string.h>

#define SIGNS "[{:~@*"

/* Lopsided, so that zero points are not 0, and with room for sums of the usual values. */
static const interval usual_quantization = {-3.5, 4.5};
static const interval usual_values = {-2, 2};

/* How many numbers the comma-separated list has, or -1. */
static int parse_list(const char *text, double out[MAX_LIST])
{
    int count = 0;
    for (int length; (length = (int)strcspn(text, ",]}" SIGNS)) > 0; text += length + 1) {
        char number[32];
        text_format(number, sizeof number, "%.*s", length, text);
        if (count == MAX_LIST || !words_number(number, &out[count++]))
            return -1;
        if (text[length] != ',')
            break;
    }
    return count;
}

static deputy_type parse_type(const char *text)
{
    size_t length = strcspn(text, SIGNS);
    for (deputy_type type = DEPUTY_FLOAT32; type <= DEPUTY_BOOL; type++)
        if (strlen(type_name(type)) == length && strncmp(text, type_name(type), length) == 0)
            return type;
    return DEPUTY_TYPE_OTHER;
}

static bool parse_part(char sign, const char *text, operand *o)
{
    double list[MAX_LIST] = {0};
    int count = parse_list(text, list);
    switch (sign) {
    case ':':
        o->type = parse_type(text);
        return o->type != DEPUTY_TYPE_OTHER;
    case '[':
        o->shape.rank = count;
        for (int i = 0; i < count && i < DEPUTY_MAX_RANK; i++)
            o->shape.dims[i] = (int64_t)list[i];
        return count >= 0 && count <= DEPUTY_MAX_RANK;
    case '{':
        memcpy(o->listed, list, sizeof list);
        o->listed_count = (size_t)count;
        return count > 0;
    case '~':
        o->values = o->quantized = (interval){list[0], list[1]};
        return count == 2;
    case '@':
        o->axis = (int)list[0];
        return count == 1;
    default:
        o->factor = list[0];
        return count == 1;
    }
}

deputy_status operand_parse(const char *word, operand *out)
{
    *out = (operand){.letter = word[0],
                     .shape.rank = DEPUTY_OPEN,
                     .values = usual_values,
                     .quantized = usual_quantization,
                     .factor = 1};
    bool sound = strchr("xywbcif", word[0]) != NULL;
    for (const char *at = word; sound && (at = strpbrk(at + 1, SIGNS));)
        sound = parse_part(at[0], at + 1, out);
    if (out->shape.rank == DEPUTY_OPEN)
        out->shape = (deputy_shape){1, {(int64_t)out->listed_count}};
    size_t count = sound ? shape_elements(&out->shape) : 0;
    if (count == 0 || (out->listed_count && out->listed_count != count))
        return fail(DEPUTY_INVALID, "\"%s\" is no operand", word);
    return DEPUTY_OK;
}

deputy_status attribute_parse(pool *p, const char *word, deputy_attribute *out)
{
    const char *value = strchr(word, '=') + 1;
    bool is_list = value[0] == '[';
    double list[MAX_LIST] = {0};
    int count = parse_list(value + is_list, list);
    int64_t whole[MAX_LIST];
    for (int i = 0; i < MAX_LIST; i++)
        whole[i] = (int64_t)list[i];
    const char *name = pool_format(p, "%.*s", (int)(value - 1 - word), word);
    if (count <= 0)
        *out = (deputy_attribute){name, DEPUTY_ATTRIBUTE_TEXT, strlen(value), pool_text(p, value)};
    else if (strchr(value, '.'))
        *out = (deputy_attribute){name, DEPUTY_ATTRIBUTE_FLOAT, 1,
                                  pool_copy(p, &(float){(float)list[0]}, sizeof(float))};
    else
        *out = (deputy_attribute){name, is_list ? DEPUTY_ATTRIBUTE_INTS : DEPUTY_ATTRIBUTE_INT,
                                  (size_t)count, pool_copy(p, whole, sizeof whole)};
    return p->failed ? fail_memory() : DEPUTY_OK;
}

/* ---- Tensors -------------------------------------------------------------------------------- */

static deputy_type type_for(const model_text *r, const operand *o)
{
    bool is_tflite = r->format == DEPUTY_TFLITE;
    if (o->type != DEPUTY_TYPE_OTHER)
        return o->type;
    if (o->letter == 'i')
        return is_tflite ? DEPUTY_INT32 : DEPUTY_INT64;
    if (o->letter == 'f')
        return DEPUTY_FLOAT32;
    if (type_is_float(r->type))
        return r->type;
    if (o->letter == 'b')
        return is_tflite && r->type == DEPUTY_INT16 ? DEPUTY_INT64 : DEPUTY_INT32;
    return o->letter == 'w' && r->type != DEPUTY_UINT8 ? DEPUTY_INT8 : r->type;
}

/* Weights keep a node's results about as large as its inputs. Their channels differ in size, so
 * that a backend which reads only one scale goes wrong. */
static double weight_limit(const operand *o, size_t channel)
{
    static const double gains[] = {1.4, 0.3, 1, 0.6};
    double fan_in = (double)shape_elements(&o->shape) / (double)o->shape.dims[o->axis];
    return gains[channel % COUNT_OF(gains)] * sqrt(3 / fan_in);
}

static void quantize_interval(const model_text *r, deputy_type type, interval range, float *scale,
                              int32_t *zero_point)
{
    double levels = ldexp(1, (int)type_bits(type));
    double lowest = type == DEPUTY_INT8 || type == DEPUTY_INT16 ? -levels / 2 : 0;
    double least = fmin(range.least, 0), most = fmax(range.most, 0);
    if (r->format == DEPUTY_TFLITE && type == DEPUTY_INT16) { /* It has to be symmetric. */
        most = fmax(most, -least);
        least = -most;
    }
    *scale = (float)((most - least) / levels);
    *zero_point = (int32_t)(lowest + fmin(round(-least / *scale), levels - 1));
}

static deputy_status quantize(tensor_maker *m, const operand *o, deputy_tensor *t)
{
    bool by_channel = o->letter == 'w' && t->type == DEPUTY_INT8;
    uint32_t count = o->letter == 'b' ? m->weights.count
                     : by_channel     ? (uint32_t)o->shape.dims[o->axis]
                                      : 1;
    if (o->letter == 'b' && !(count && m->activation.count))
        return fail(DEPUTY_INVALID, "a bias needs an input and weights before it");
    float *scales = POOL_NEW(m->pool, float, count);
    int32_t *zero_points = POOL_NEW(m->pool, int32_t, count);
    if (!scales || !zero_points)
        return fail_memory();
    for (uint32_t c = 0; c < count; c++) {
        double limit = o->letter == 'w' ? weight_limit(o, c) : 0;
        if (o->letter == 'b')
            scales[c] = (float)(o->factor * m->activation.scales[0] * m->weights.scales[c]);
        else if (by_channel)
            scales[c] = (float)(limit / 127);
        else
            quantize_interval(m->model, t->type,
                              limit ? (interval){-limit, 1.2 * limit} : o->quantized, &scales[c],
                              &zero_points[c]);
    }
    t->quantization = (deputy_quantization){count, by_channel ? o->axis : 0, scales, zero_points};
    return DEPUTY_OK;
}

static deputy_status fill(tensor_maker *m, const operand *o, deputy_tensor *t)
{
    t->bytes = shape_bytes(t->type, &t->shape);
    void *data = pool_array(m->pool, t->bytes + DEPUTY_BUFFER_PADDING, 1);
    if (!data)
        return fail_memory();
    size_t count = shape_elements(&t->shape), channel_length = 1;
    for (int d = o->axis + 1; d < t->shape.rank; d++)
        channel_length *= (size_t)t->shape.dims[d];
    for (size_t i = 0; i < count; i++) {
        double unit = random_unit(&m->random);
        double value = o->values.least + unit * (o->values.most - o->values.least);
        if (o->listed_count)
            value = o->listed[i];
        else if (o->letter == 'w')
            value = (2 * unit - 1) * weight_limit(o, i / channel_length % t->shape.dims[o->axis]);
        else if (o->letter == 'b')
            value = unit - 0.5;
        tensor_write(t, data, i, 1, &value);
    }
    t->data = data;
    return DEPUTY_OK;
}

deputy_status operand_make_tensor(tensor_maker *m, const operand *o, deputy_tensor *out)
{
    *out = (deputy_tensor){.type = type_for(m->model, o), .shape = o->shape};
    if (o->type == DEPUTY_TYPE_OTHER && !strchr("if", o->letter) && !type_is_float(out->type))
        TRY(quantize(m, o, out));
    if (o->letter == 'w')
        m->weights = out->quantization;
    return strchr("xy", o->letter) ? DEPUTY_OK : fill(m, o, out);
}
