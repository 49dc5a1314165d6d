#include "probe/test_model.h"

#include <string.h>

#define ALIGNMENT 4096
#define PATTERN 0xA5

static size_t place_buffers(const graph *g, const int32_t *list, uint32_t count, char *base,
                            size_t offset, deputy_buffer *out)
{
    for (uint32_t i = 0; i < count; i++) {
        const deputy_tensor *t = &g->tensors[list[i]];
        out[i] = (deputy_buffer){base ? base + offset : NULL, t->bytes, t->shape};
        offset += ((t->bytes + DEPUTY_BUFFER_PADDING) / ALIGNMENT + 1) * ALIGNMENT;
    }
    return offset;
}

/* Returns the bytes that they take. `base` may be NULL, to learn that. */
static size_t place_samples(test_model *s, char *base)
{
    const graph *g = s->graph;
    size_t end = 0;
    for (test_model_sample *at = s->samples; at < s->samples + s->sample_count; at++) {
        end = place_buffers(g, g->inputs, g->view.input_count, base, end, at->inputs);
        end = place_buffers(g, g->outputs, g->view.output_count, base, end, at->outputs);
    }
    return end;
}

deputy_status test_model_open(const model_text *r, size_t sample_count, test_model *out)
{
    *out = (test_model){.sample_count = sample_count};
    TRY(model_text_build(r, &out->graph, out->input_values));
    TRY(shared_memory_create(place_samples(out, NULL), false, &out->memory));
    place_samples(out, out->memory->data);
    test_model_reset(out);
    return DEPUTY_OK;
}

void test_model_close(test_model *s)
{
    shared_memory_free(s->memory);
    graph_release(s->graph);
}

static hash hash_untouchable(const test_model *s)
{
    hash h = HASH_START;
    for (const test_model_sample *at = s->samples; at < s->samples + s->sample_count; at++) {
        for (uint32_t i = 0; i < s->graph->view.input_count; i++)
            h = hash_bytes(h, at->inputs[i].data, at->inputs[i].bytes + DEPUTY_BUFFER_PADDING);
        for (uint32_t i = 0; i < s->graph->view.output_count; i++)
            h = hash_bytes(h, (const char *)at->outputs[i].data + at->outputs[i].bytes,
                           DEPUTY_BUFFER_PADDING);
    }
    return h;
}

static void fill_input(const deputy_tensor *t, interval range, uint64_t *random, void *data)
{
    size_t count = shape_elements(&t->shape);
    for (size_t i = 0; i < count; i++) {
        double value = range.least + random_unit(random) * (range.most - range.least);
        tensor_write(t, data, i, 1, &value);
    }
}

void test_model_reset(test_model *s)
{
    const graph *g = s->graph;
    uint64_t random = 1;
    memset(s->memory->data, PATTERN, s->memory->bytes);
    for (test_model_sample *at = s->samples; at < s->samples + s->sample_count; at++)
        for (uint32_t i = 0; i < g->view.input_count; i++)
            fill_input(&g->tensors[g->inputs[i]], s->input_values[i], &random, at->inputs[i].data);
    s->untouchable = hash_untouchable(s);
}

deputy_call test_model_call(test_model *s, size_t sample)
{
    return (deputy_call){.inputs = s->samples[sample].inputs,
                         .outputs = s->samples[sample].outputs};
}

bool test_model_is_intact(const test_model *s)
{
    return hash_equal(s->untouchable, hash_untouchable(s));
}

bool test_model_is_unwritten(const deputy_buffer *output)
{
    const unsigned char *bytes = output->data;
    return bytes[0] == PATTERN && memcmp(bytes, bytes + 1, output->bytes - 1) == 0;
}
