#include "check/feedback.h"

#include <string.h>

#define CALLS_IN_A_LOOK (3 * FEEDBACK_DEPTH)
#define FIRST_CALLS 64
#define LONGEST_PERIOD 2048
#define SIGHTINGS_TO_BE_SURE 2

/* State may be reshaped on its way back, and a cache may grow. */
static bool could_fit(const deputy_tensor *output, const deputy_tensor *input)
{
    return output->type == input->type &&
           (shape_is_open(&output->shape) || shape_is_open(&input->shape) ||
            output->bytes == input->bytes);
}

void feedback_init(feedback *f, pool *memory, const deputy_graph *view)
{
    *f = (feedback){view,
                    POOL_NEW(memory, feedback_output, view->output_count),
                    POOL_NEW(memory, bool, view->input_count),
                    POOL_NEW(memory, uint64_t, view->input_count),
                    0,
                    false};
    for (uint32_t o = 0; !memory->failed && o < view->output_count; o++)
        for (uint32_t i = 0; i < view->input_count; i++)
            if (could_fit(&view->tensors[view->outputs[o]], &view->tensors[view->inputs[i]]))
                f->is_possible = f->outputs[o].may_be_state = f->may_take_state[i] = true;
}

bool feedback_is_due(const feedback *f, uint64_t call)
{
    uint64_t period = FIRST_CALLS;
    while (period < LONGEST_PERIOD && 2 * period <= call)
        period *= 2;
    return f->is_possible && (call < FIRST_CALLS || call % period < CALLS_IN_A_LOOK);
}

/* It gives 0 for zeros, which many unrelated tensors hold. */
static uint64_t digest_of(const deputy_buffer *buffer)
{
    const char *bytes = buffer->data;
    if (!bytes || !buffer->bytes || (!bytes[0] && memcmp(bytes, bytes + 1, buffer->bytes - 1) == 0))
        return 0;
    return hash_bytes(HASH_START, bytes, buffer->bytes).low;
}

static bool take_back(feedback_output *output, uint64_t digest)
{
    bool was_there = false;
    for (size_t k = 0; digest && k < FEEDBACK_DEPTH; k++) {
        was_there |= output->recent[k] == digest;
        output->recent[k] = output->recent[k] == digest ? 0 : output->recent[k];
    }
    return was_there;
}

bool feedback_see_inputs(feedback *f, const deputy_buffer *inputs)
{
    bool found = false;
    for (uint32_t i = 0; i < f->view->input_count; i++) {
        f->digests[i] = f->may_take_state[i] ? digest_of(&inputs[i]) : 0;
        for (feedback_output *o = f->outputs; o < f->outputs + f->view->output_count; o++)
            if (!o->is_state && take_back(o, f->digests[i]) &&
                ++o->sightings >= SIGHTINGS_TO_BE_SURE)
                found = o->is_state = true;
    }
    return found;
}

void feedback_see_outputs(feedback *f, const deputy_buffer *outputs)
{
    for (uint32_t o = 0; o < f->view->output_count; o++) {
        feedback_output *output = &f->outputs[o];
        uint64_t digest = output->may_be_state && !output->is_state ? digest_of(&outputs[o]) : 0;
        /* An input that passes through unchanged would seem to come back when it is repeated. */
        for (uint32_t i = 0; i < f->view->input_count; i++)
            digest = digest == f->digests[i] ? 0 : digest;
        output->recent[f->calls % FEEDBACK_DEPTH] = digest;
    }
    f->calls++;
}
