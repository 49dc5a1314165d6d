#include "run/varying.h"

#define LEAST_ROOM (64 << 10)

deputy_buffer varying_room(const runner *r, const lane *l, uint32_t c)
{
    const crossing *x = &r->crossings[c];
    deputy_buffer room = lane_buffer(r, l, c);
    if (l->open_tensors[c].memory)
        room.bytes = l->open_tensors[c].memory->bytes;
    if (x->is_assumed || shape_is_open(&x->tensor->shape))
        room.shape.rank = DEPUTY_OPEN;
    return room;
}

static deputy_status grow(lane *l, uint32_t c, size_t bytes)
{
    if (bytes > MAX_TENSOR_BYTES)
        return fail(DEPUTY_UNSUPPORTED, "a tensor has grown beyond the limit of 4 GiB");
    shared_memory *larger = NULL;
    TRY(shared_memory_create(bytes + bytes / 2 + LEAST_ROOM, false, &larger));
    shared_memory_free(l->open_tensors[c].memory);
    l->open_tensors[c] = (open_tensor){larger, {.rank = 1}};
    return DEPUTY_OK;
}

static deputy_status fail_misfit(const deputy_tensor *tensor, const deputy_shape *shape)
{
    char now[SHAPE_TEXT_SIZE], planned[SHAPE_TEXT_SIZE];
    return fail(DEPUTY_UNSUPPORTED, "\"%s\" has the shape %s, and the plan was made for %s",
                tensor->name, shape_format(shape, now), shape_format(&tensor->shape, planned));
}

/* Takes in the shape that cpu has given an output. It clears `*fits` if there was no room. */
static deputy_status take_shape(const runner *r, lane *l, uint32_t c, const deputy_shape *shape,
                                bool *fits)
{
    const deputy_tensor *tensor = r->crossings[c].tensor;
    if (!shape_is_open(&tensor->shape)) {
        l->misfits[c] = !shape_equal(shape, &tensor->shape);
        return l->misfits[c] ? fail_misfit(tensor, shape) : DEPUTY_OK;
    }
    if (shape_is_open(shape))
        return fail(DEPUTY_FAILED, "cpu gave \"%s\" no shape", tensor->name);
    size_t bytes = shape_bytes(tensor->type, shape);
    if (bytes > l->open_tensors[c].memory->bytes) {
        *fits = false;
        return grow(l, c, bytes);
    }
    l->open_tensors[c].shape = *shape;
    l->address[c] = l->open_tensors[c].memory->data;
    return DEPUTY_OK;
}

deputy_status varying_run(const runner *r, lane *l, const step *st, deputy_call *call,
                          timeout limit, int64_t *out_engine_ns)
{
    const uint32_t *outputs = st->crossings + st->graph->view.input_count;
    uint32_t count = st->graph->view.output_count;
    for (bool fits = false; !fits;) {
        for (uint32_t i = 0; i < count; i++) {
            uint32_t c = outputs[i];
            if (shape_is_open(&r->crossings[c].tensor->shape) && !l->open_tensors[c].memory)
                TRY(grow(l, c, 0));
            call->outputs[i] = varying_room(r, l, c);
        }
        /* A node that reads a tensor of another shape than was assumed may fail. */
        deputy_status status = compiled_run(st->slice.compiled, call, limit, out_engine_ns);
        for (uint32_t i = 0; i < count; i++)
            l->misfits[outputs[i]] = status != DEPUTY_OK && r->crossings[outputs[i]].is_assumed;
        TRY(status);
        fits = true;
        for (uint32_t i = 0; i < count; i++)
            TRY(take_shape(r, l, outputs[i], &call->outputs[i].shape, &fits));
    }
    return DEPUTY_OK;
}

void varying_free(const runner *r, lane *l)
{
    for (uint32_t c = 0; l->open_tensors && c < r->crossing_count; c++) {
        shared_memory_free(l->open_tensors[c].memory);
        l->open_tensors[c].memory = NULL;
    }
}
