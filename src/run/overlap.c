#include "run/overlap.h"

#include <private/block.h>

#include <stdlib.h>

typedef struct staged_output {
    void *home; /* It is where the application wants the output, or NULL if it is not staged. */
    void *block;
    size_t room;
} staged_output;

typedef struct staging {
    uint32_t count;
    staged_output outputs[];
} staging;

typedef struct guard {
    overlap_spare *spare;
    const deputy_graph *view;
    deputy_call *call; /* The application's. The runner gets a copy that has the same buffers. */
    staging *staging;  /* It is NULL until an output needs it. */
} guard;

static void free_staging(staging *s)
{
    for (uint32_t i = 0; s && i < s->count; i++)
        free(s->outputs[i].block);
    free(s);
}

void overlap_spare_free(overlap_spare *spare)
{
    free_staging(atomic_exchange(&spare->staging, NULL));
}

static bool overlap(const deputy_buffer *a, const deputy_buffer *b)
{
    uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return first < second + b->bytes && second < first + a->bytes && first && second;
}

static bool must_be_staged(const guard *g, uint32_t output)
{
    const deputy_buffer *own = &g->call->outputs[output];
    for (uint32_t i = 0; i < g->view->input_count; i++)
        if (overlap(own, &g->call->inputs[i]))
            return true;
    for (uint32_t i = 0; i < g->view->output_count; i++)
        if (i != output && overlap(own, &g->call->outputs[i]))
            return true;
    return false;
}

static deputy_status stage_if_needed(guard *g, uint32_t output)
{
    deputy_buffer *buffer = &g->call->outputs[output];
    if (!buffer->bytes || !must_be_staged(g, output))
        return DEPUTY_OK;
    uint32_t count = g->view->output_count;
    if (!g->staging)
        g->staging = atomic_exchange(&g->spare->staging, NULL);
    if (!g->staging && !(g->staging = calloc(1, sizeof(staging) + count * sizeof(staged_output))))
        return fail_memory();
    g->staging->count = count;
    staged_output *staged = &g->staging->outputs[output];
    size_t room = block_room(buffer->bytes, BLOCK_ALIGNMENT);
    if (staged->room < room) {
        free(staged->block);
        staged->block = aligned_alloc(BLOCK_ALIGNMENT, room);
        staged->room = staged->block ? room : 0;
    }
    if (!staged->block)
        return fail_memory();
    staged->home = buffer->data;
    buffer->data = staged->block;
    return DEPUTY_OK;
}

static void unstage(guard *g, uint32_t output, bool keeps_answer)
{
    staged_output *staged = g->staging ? &g->staging->outputs[output] : NULL;
    deputy_buffer *buffer = &g->call->outputs[output];
    if (!staged || !staged->home)
        return;
    if (keeps_answer)
        memcpy(staged->home, staged->block, buffer->bytes);
    buffer->data = staged->home;
    staged->home = NULL;
}

static deputy_status allocate(deputy_call *inner, uint32_t output, const deputy_shape *shape)
{
    guard *g = inner->owner;
    unstage(g, output, false);
    TRY(g->call->allocate(g->call, output, shape));
    return stage_if_needed(g, output);
}

deputy_status overlap_run(overlap_spare *spare, const deputy_graph *view, deputy_call *call,
                          overlap_runner *run, void *user)
{
    guard g = {spare, view, call, NULL};
    deputy_call inner = *call;
    inner.allocate = call->allocate ? allocate : NULL;
    inner.owner = &g;
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; i < view->output_count && status == DEPUTY_OK; i++)
        status = stage_if_needed(&g, i);
    if (status == DEPUTY_OK)
        status = run(user, &inner);
    if (!g.staging)
        return status;
    for (uint32_t i = 0; i < view->output_count; i++)
        unstage(&g, i, status == DEPUTY_OK);
    free_staging(atomic_exchange(&spare->staging, g.staging));
    return status;
}
