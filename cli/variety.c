/* A command has no live inputs to wait for, so it refuses to quantise without enough samples. */
#include "model.h"

#include "files/likeness.h"

#include <string.h>

typedef struct census {
    const model *model;
    deputy_buffer *unlike[LEAST_UNLIKE_SAMPLES];
    uint32_t unlike_count, count;
    pool pool;
} census;

static bool is_like(const model *m, const deputy_buffer *a, const deputy_buffer *b)
{
    for (uint32_t i = 0; i < m->input_count; i++)
        if (!likeness_holds(m->inputs[i].type, &a[i], &b[i]))
            return false;
    return true;
}

static bool count_sample(void *user, const char *name, const deputy_buffer *inputs)
{
    (void)name;
    census *c = user;
    uint32_t input_count = c->model->input_count;
    c->count++;
    bool is_new = !likeness_is_constant(inputs, input_count);
    for (uint32_t k = 0; is_new && k < c->unlike_count; k++)
        is_new = !is_like(c->model, c->unlike[k], inputs);
    deputy_buffer *copy = is_new ? pool_copy(&c->pool, inputs, input_count * sizeof *inputs) : NULL;
    for (uint32_t i = 0; copy && i < input_count; i++)
        copy[i].data = pool_copy(&c->pool, inputs[i].data, inputs[i].bytes);
    if (copy)
        c->unlike[c->unlike_count++] = copy;
    return !c->pool.failed && c->unlike_count < LEAST_UNLIKE_SAMPLES;
}

deputy_status model_check_variety(const model *m)
{
    const settings *s = &m->call->settings;
    if (!s->quantizes || !s->samples)
        return DEPUTY_OK;
    census c = {.model = m};
    deputy_status status =
        samples_read(s->samples, m->inputs, m->input_count, s->scale, count_sample, &c);
    status = c.pool.failed ? fail_memory() : status;
    pool_free(&c.pool);
    if (status != DEPUTY_OK || c.unlike_count >= LEAST_UNLIKE_SAMPLES)
        return status;
    if (c.count < LEAST_UNLIKE_SAMPLES)
        return fail(DEPUTY_INVALID,
                    "too few samples: quantize=int8 needs at least %d, to calibrate on some and "
                    "judge on the others, and %s has %u",
                    LEAST_UNLIKE_SAMPLES, s->samples, c.count);
    return fail(DEPUTY_INVALID,
                "the samples are too alike: quantize=int8 needs at least %d that differ from each "
                "other and are not blank, and the %u in %s have %u",
                LEAST_UNLIKE_SAMPLES, c.count, s->samples, c.unlike_count);
}

deputy_status model_check_calibrated(const model *m)
{
    if (!m->call->settings.quantizes || !m->session)
        return DEPUTY_OK;
    char *text = NULL;
    json_t *report = NULL;
    TRY(library_call(deputy_session_report(m->session, DEPUTY_AS_JSON, &text)));
    TRY(reply_parse(text, &report));
    const json_t *events = json_object_get(report, "events");
    bool waits = false;
    for (size_t i = 0; i < json_array_size(events); i++)
        waits |= strcmp(reply_text(json_array_get(events, i), "kind"), "uncalibrated") == 0;
    json_decref(report);
    if (waits && !m->call->settings.samples)
        return fail(DEPUTY_INVALID,
                    "quantize=int8 needs real samples to calibrate on: give --samples a folder "
                    "with at least %d",
                    LEAST_UNLIKE_SAMPLES);
    return waits ? model_check_variety(m) : DEPUTY_OK;
}
