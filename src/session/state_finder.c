#include "session/state_finder.h"

deputy_status state_finder_init(state_finder *f, const deputy_graph *view)
{
    feedback_init(&f->feedback, &f->pool, view);
    return f->pool.failed ? fail_memory() : DEPUTY_OK;
}

void state_finder_destroy(state_finder *f)
{
    pool_free(&f->pool);
}

bool state_finder_begin(state_finder *f, const deputy_buffer *inputs)
{
    if (!feedback_is_due(&f->feedback, f->calls++) || atomic_exchange(&f->is_looking, true))
        return false;
    if (feedback_see_inputs(&f->feedback, inputs))
        for (uint32_t o = 0; o < f->feedback.view->output_count; o++)
            f->outputs |= f->feedback.outputs[o].is_state ? feedback_bit(o) : 0;
    return true;
}

void state_finder_end(state_finder *f, const deputy_buffer *outputs)
{
    if (outputs)
        feedback_see_outputs(&f->feedback, outputs);
    f->is_looking = false;
}
