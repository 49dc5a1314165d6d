#include "rewrite/quantize/calibration.h"

#include "base/text.h"
#include "base/vectorised.h"
#include "format/op_info.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK 1024
#define WORD_DIGITS 8

static void give_means(calibration *c, pool *p, int32_t t, int32_t axis)
{
    tensor_range *range = &c->ranges[t];
    int64_t channels = axis < 0 ? 0 : tensor_length(&c->graph->tensors[t], axis);
    if (!range->means && channels)
        *range = (tensor_range){.means = POOL_NEW(p, float, (size_t)channels),
                                .channels = (uint32_t)channels,
                                .axis = axis};
}

/* Padding may be folded into the convolution after it, which then reads the padding's data. */
static void find_means(calibration *c, pool *p)
{
    const graph *g = c->graph;
    for (const deputy_node *node = g->nodes + g->view.node_count; node-- > g->nodes;) {
        deputy_op_info info = op_describe(&g->view, node);
        if (info.data == DEPUTY_NO_INPUT || !node_output(&g->view, node, 0))
            continue;
        if (info.kind >= DEPUTY_OP_CONV && info.kind <= DEPUTY_OP_DENSE)
            give_means(c, p, node->inputs[info.data], info.channel_axis);
        else if (info.kind == DEPUTY_OP_PAD && c->ranges[node->outputs[0]].means)
            give_means(c, p, node->inputs[info.data], c->ranges[node->outputs[0]].axis);
    }
}

calibration *calibration_create(pool *p, const graph *region)
{
    uint32_t count = region->view.tensor_count;
    calibration c = {region, POOL_NEW(p, tensor_range, count), POOL_NEW(p, uint32_t, count),
                     .index_count = 0};
    for (uint32_t t = 0; t < count; t++)
        if (region->tensors[t].index >= c.index_count)
            c.index_count = region->tensors[t].index + 1;
    c.position_of = POOL_NEW(p, int32_t, (size_t)c.index_count);
    if (p->failed)
        return NULL;
    for (int32_t t = 0; t < (int32_t)count; t++)
        if (region->tensors[t].index >= 0)
            c.position_of[region->tensors[t].index] = t;
    find_means(&c, p);
    calibration_forget(&c);
    return p->failed ? NULL : pool_copy(p, &c, sizeof c);
}

void calibration_forget(calibration *c)
{
    c->sample_count = 0;
    c->source = (struct sample_source){0};
    for (uint32_t t = 0; t < c->graph->view.tensor_count; t++) {
        c->ranges[t].least = INFINITY;
        c->ranges[t].most = -INFINITY;
        c->ranges[t].sightings = 0;
        c->stays_float[t] = 0;
    }
}

int32_t calibration_find(const calibration *c, const deputy_tensor *tensor)
{
    if (tensor->index < 0 || tensor->index >= c->index_count)
        return DEPUTY_NO_TENSOR;
    int32_t t = c->position_of[tensor->index];
    const deputy_tensor *known = &c->graph->tensors[t];
    bool is_it = known->index == tensor->index && strcmp(known->name, tensor->name) == 0;
    return is_it ? t : DEPUTY_NO_TENSOR;
}

const tensor_range *calibration_range(const calibration *c, const deputy_tensor *tensor)
{
    int32_t t = calibration_find(c, tensor);
    return t != DEPUTY_NO_TENSOR && isfinite(c->ranges[t].most - c->ranges[t].least) ? &c->ranges[t]
                                                                                     : NULL;
}

/* ---- Observing ------------------------------------------------------------------------------ */

/* A NaN shows in the sum, and rules the tensor out as an infinity does. */
VECTORISED static double widen(tensor_range *range, const double *values, size_t count)
{
    double least = range->least, most = range->most, sum = 0;
#pragma omp simd reduction(min : least) reduction(max : most) reduction(+ : sum)
    for (size_t i = 0; i < count; i++) {
        least = least < values[i] ? least : values[i];
        most = most > values[i] ? most : values[i];
        sum += values[i];
    }
    range->least = isfinite(sum) ? (float)least : -INFINITY;
    range->most = (float)most;
    return sum;
}

void calibration_observe(calibration *c, int32_t t, const deputy_buffer *value)
{
    tensor_range *range = &c->ranges[t];
    const deputy_shape *shape = &value->shape;
    size_t total = shape_elements(shape), run = total;
    bool has_means = range->means && total && range->axis < shape->rank &&
                     shape->dims[range->axis] == range->channels;
    for (int32_t d = 0; has_means && d <= range->axis; d++)
        run /= (size_t)shape->dims[d];
    double share = has_means ? 1.0 / ++range->sightings : 0;
    double weight = has_means ? share * range->channels / (double)total : 0;
    for (uint32_t k = 0; has_means && k < range->channels; k++)
        range->means[k] = share < 1 ? (float)(range->means[k] * (1 - share)) : 0;

    double chunk[CHUNK];
    size_t stretch = run > 1 || !has_means ? run : range->channels;
    for (size_t first = 0, count = 0; first < total; first += count) {
        count = stretch - first % stretch < CHUNK ? stretch - first % stretch : CHUNK;
        tensor_read(&c->graph->tensors[t], value->data, first, count, chunk);
        double sum = widen(range, chunk, count);
        float *means = has_means ? &range->means[first / run % range->channels] : NULL;
        if (means && run > 1)
            *means += (float)(sum * weight);
        for (size_t i = 0; means && run == 1 && i < count; i++)
            means[i] += (float)(chunk[i] * weight);
    }
}

void calibration_add_sample(calibration *c, hash digest)
{
    if (c->sample_count < MOST_CALIBRATED && !calibration_has_sample(c, digest))
        c->digests[c->sample_count++] = (uint32_t)digest.low;
}

bool calibration_has_sample(const calibration *c, hash digest)
{
    for (uint32_t i = 0; c && i < c->sample_count; i++)
        if (c->digests[i] == (uint32_t)digest.low)
            return true;
    return false;
}

/* ---- As text: words of 32 bits, in hexadecimal ---------------------------------------------- */

/* One walk over the fields counts them, writes them or reads them. */
typedef struct words {
    char *to;
    const char *from;
    size_t count;
} words;

static void pass_word(words *w, void *field)
{
    char digits[WORD_DIGITS + 1] = "";
    uint32_t word = 0;
    memcpy(&word, field, sizeof word);
    if (w->to)
        text_format(w->to + w->count * WORD_DIGITS, sizeof digits, "%08x", word);
    if (w->from) {
        memcpy(digits, w->from + w->count * WORD_DIGITS, WORD_DIGITS);
        word = (uint32_t)strtoul(digits, NULL, 16);
        memcpy(field, &word, sizeof word);
    }
    w->count++;
}

static void pass_fields(words *w, calibration *c)
{
    pass_word(w, &c->source.folder);
    pass_word(w, &c->source.contents);
    pass_word(w, &c->source.scale);
    pass_word(w, &c->sample_count);
    for (uint32_t i = 0; i < MOST_CALIBRATED; i++)
        pass_word(w, &c->digests[i]);
    for (uint32_t t = 0; t < c->graph->view.tensor_count; t++) {
        tensor_range *range = &c->ranges[t];
        if (c->graph->tensors[t].data || !type_is_float(c->graph->tensors[t].type))
            continue;
        pass_word(w, &range->least);
        pass_word(w, &range->most);
        pass_word(w, &range->sightings);
        pass_word(w, &c->stays_float[t]);
        for (uint32_t k = 0; k < range->channels; k++)
            pass_word(w, &range->means[k]);
    }
}

static size_t text_length(calibration *c)
{
    words counted = {0};
    pass_fields(&counted, c);
    return counted.count * WORD_DIGITS;
}

char *calibration_write(const calibration *c, pool *p)
{
    if (!c || !c->sample_count)
        return NULL;
    calibration own = *c;
    words w = {.to = POOL_NEW(p, char, text_length(&own) + 1)};
    pass_fields(&w, &own);
    return w.to;
}

bool calibration_read(calibration *c, const char *text)
{
    bool fits = text && strlen(text) == text_length(c);
    if (fits)
        pass_fields(&(words){.from = text}, c);
    fits = fits && c->sample_count && c->sample_count <= MOST_CALIBRATED;
    if (!fits)
        calibration_forget(c);
    return fits;
}
