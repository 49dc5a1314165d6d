#include "run/spot.h"

#include "run/sample.h"

#include <stdlib.h>
#include <string.h>

#define TIMEOUT (60 * SECOND)

enum { EMPTY, FILLING, WAITING };

struct spot {
    atomic_int state;
    runner *standby;
    sample *inputs, *outputs;
};

deputy_status spot_create(const environment *env, const grouping *gs, const target_table *table,
                          backend_set *backends, spot **out)
{
    const deputy_graph *view = &gs->graph->view;
    spot *s = *out = calloc(1, sizeof *s);
    plan *whole = plan_create_range(gs->count, 0, gs->count, CPU);
    deputy_status status = s && whole ? DEPUTY_OK : fail_memory();
    if (status == DEPUTY_OK) {
        environment alone = *env;
        alone.threads = 1;
        runner_request request = {gs,  table, whole, backends, view->outputs, view->output_count,
                                  NULL};
        fault ignored;
        status = runner_create(&alone, &request, &s->standby, &ignored);
    }
    free(whole);
    if (status != DEPUTY_OK) {
        spot_destroy(s);
        *out = NULL;
        return status;
    }
    s->standby->env.cancelled = NULL; /* The worker is shared, so it must not be cut short. */
    return DEPUTY_OK;
}

void spot_destroy(spot *s)
{
    if (!s)
        return;
    runner_destroy(s->standby);
    sample_release(s->inputs);
    sample_release(s->outputs);
    free(s);
}

/* It allocates only if the shapes have changed. */
static bool keep(sample **kept, const deputy_buffer *buffers, uint32_t count)
{
    if (!*kept || !sample_has_shapes(*kept, buffers)) {
        sample_release(*kept);
        return (*kept = sample_create(buffers, count)) != NULL;
    }
    for (uint32_t i = 0; i < count; i++)
        if (buffers[i].bytes)
            memcpy((*kept)->buffers[i].data, buffers[i].data, buffers[i].bytes);
    return true;
}

bool spot_offer(spot *s, const deputy_call *call)
{
    if (!atomic_compare_exchange_strong(&s->state, &(int){EMPTY}, FILLING))
        return false;
    const deputy_graph *view = &s->standby->grouping->graph->view;
    bool is_kept = keep(&s->inputs, call->inputs, view->input_count) &&
                   keep(&s->outputs, call->outputs, view->output_count);
    s->state = is_kept ? WAITING : EMPTY;
    return is_kept;
}

bool spot_is_waiting(const spot *s)
{
    return s->state == WAITING;
}

const deputy_buffer *spot_inputs(const spot *s)
{
    return s->inputs->buffers;
}

deputy_status spot_check(spot *s, const part_list *list, difference *out)
{
    runner *r = s->standby;
    lane *l = NULL;
    fault ignored;
    TRY(runner_enter(r, &l));
    r->env.deadline = clock_now() + TIMEOUT;
    deputy_status status = runner_run(r, l, s->inputs->buffers, NULL, &ignored);
    for (uint32_t k = 0; status == DEPUTY_OK && k < list->count; k++) {
        const output_part *p = &list->parts[k];
        deputy_buffer wanted = lane_buffer(l, r->outputs[p->output]);
        out[k] = compare_part(p, &s->outputs->buffers[p->output], &wanted);
    }
    /* Checks are rare, so the lane's memory and descriptor are not kept between them. */
    lane_free_memory(l);
    runner_leave(r, l);
    return status;
}

void spot_empty(spot *s)
{
    s->state = EMPTY;
}
