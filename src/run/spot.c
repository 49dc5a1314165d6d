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

static sample *make_room(const deputy_graph *view, const int32_t *tensors, uint32_t count)
{
    deputy_buffer *buffers = calloc(count + 1, sizeof *buffers);
    for (uint32_t i = 0; buffers && i < count; i++) {
        buffers[i].bytes = view->tensors[tensors[i]].bytes;
        buffers[i].shape = view->tensors[tensors[i]].shape;
    }
    sample *room = buffers ? sample_create(buffers, count) : NULL;
    free(buffers);
    return room;
}

deputy_status spot_create(const environment *env, const grouping *gs, const target_table *table,
                          backend_set *backends, spot **out)
{
    const deputy_graph *view = &gs->graph->view;
    spot *s = *out = calloc(1, sizeof *s);
    plan *whole = plan_create(gs->count);
    if (s) {
        s->inputs = make_room(view, view->inputs, view->input_count);
        s->outputs = make_room(view, view->outputs, view->output_count);
    }
    deputy_status status = s && whole && s->inputs && s->outputs ? DEPUTY_OK : fail_memory();
    if (status == DEPUTY_OK) {
        for (uint32_t g = 0; g < gs->count; g++)
            plan_append(whole, (int32_t)g, CPU, false);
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

static void fill(sample *room, const deputy_buffer *buffers)
{
    for (uint32_t i = 0; i < room->count; i++)
        if (room->buffers[i].bytes)
            memcpy(room->buffers[i].data, buffers[i].data, room->buffers[i].bytes);
}

/* Outputs whose shapes are open need new room each time. */
static bool keep_outputs(spot *s, const deputy_buffer *outputs)
{
    if (!graph_has_open_shapes(&s->standby->grouping->graph->view)) {
        fill(s->outputs, outputs);
        return true;
    }
    sample *kept = sample_create(outputs, s->outputs->count);
    if (kept) {
        sample_release(s->outputs);
        s->outputs = kept;
    }
    return kept;
}

bool spot_offer(spot *s, const deputy_call *call)
{
    if (!atomic_compare_exchange_strong(&s->state, &(int){EMPTY}, FILLING))
        return false;
    fill(s->inputs, call->inputs);
    if (!keep_outputs(s, call->outputs)) {
        s->state = EMPTY;
        return false;
    }
    s->state = WAITING;
    return true;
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
        deputy_buffer wanted = lane_buffer(r, l, r->outputs[p->output]);
        out[k] = compare_part(p, &s->outputs->buffers[p->output], &wanted);
    }
    /* Checks are rare, so the lane's memory and descriptor are not kept between them. */
    shared_memory_free(l->memory);
    l->memory = NULL;
    runner_leave(r, l);
    return status;
}

void spot_empty(spot *s)
{
    s->state = EMPTY;
}
