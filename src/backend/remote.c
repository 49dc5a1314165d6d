#include "backend/remote.h"

#include "backend/marshal.h"
#include "base/clock.h"
#include "os/system_ipc.h"

#include <stdlib.h>
#include <string.h>

#define SMALL_DESK_BYTES 16384
#define LARGE_DESK_BYTES (1 << 20) /* A larger one is not kept for the sake of a single job. */
#define MAX_BLOB_BYTES (UINT64_C(1) << 31)

typedef struct mapping {
    uint64_t id; /* 0 for a free slot. */
    size_t bytes;
    bool writable;
} mapping;

void remote_clear(remote *r)
{
    worker_destroy(r->worker);
    shared_memory_free(r->desk);
    free(r->mappings);
    *r = (remote){0};
}

/* ---- The worker's mappings ------------------------------------------------------------------- */

static deputy_status unmap_freed(remote *r, const deadline *until)
{
    uint64_t frees = shared_memory_frees();
    for (uint32_t slot = 0; frees != r->frees_seen && slot < r->slot_count; slot++) {
        mapping *m = &r->mappings[slot];
        if (!m->id || shared_memory_exists(m->id))
            continue;
        reply answer;
        TRY(worker_ask(r->worker, &(request){.op = OP_UNMAP, .subject.slot = slot}, -1, until,
                       &answer));
        r->mapped_bytes -= m->bytes;
        r->mapped_count--;
        m->id = 0;
    }
    r->frees_seen = frees;
    return DEPUTY_OK;
}

static uint32_t find_slot(const remote *r, uint64_t id, bool writable)
{
    uint32_t slot = 0;
    while (slot < r->slot_count &&
           (r->mappings[slot].id != id || (id && r->mappings[slot].writable != writable)))
        slot++;
    return slot;
}

static deputy_status map(remote *r, const shared_memory *memory, bool writable,
                         const deadline *until, uint32_t *out_slot)
{
    uint32_t slot = *out_slot = find_slot(r, 0, false);
    if (slot == r->slot_count) {
        mapping *more = realloc(r->mappings, (slot + 1) * sizeof *more);
        if (!more)
            return fail_memory();
        r->mappings = more;
        r->mappings[r->slot_count++] = (mapping){0};
    }
    request question = {
        .op = OP_MAP, .subject = {slot, memory->offset, memory->bytes}, .writable = writable};
    reply answer;
    TRY(worker_ask(r->worker, &question, memory->descriptor, until, &answer));
    r->mappings[slot] = (mapping){memory->id, memory->bytes, writable};
    r->mapped_bytes += memory->bytes;
    r->mapped_count++;
    return DEPUTY_OK;
}

/* Where the worker sees [data, data + bytes), which lies in `memory`. */
static deputy_status locate(remote *r, const shared_memory *memory, const void *data, size_t bytes,
                            bool writable, const deadline *until, place *out)
{
    writable = writable || !memory->callers;
    *out = (place){find_slot(r, memory->id, writable),
                   (size_t)((const char *)data - (const char *)memory->data), bytes};
    return out->slot < r->slot_count ? DEPUTY_OK : map(r, memory, writable, until, &out->slot);
}

/* ---- The desk: buffers, then the result, then copies of inputs ------------------------------- */

static size_t aligned(size_t bytes)
{
    return (bytes + 63) & ~(size_t)63;
}

static size_t list_bytes(const job *j)
{
    return aligned(((size_t)j->input_count + j->output_count) * sizeof(placed_buffer));
}

/* Shapes may depend on the values of a few small inputs, which need not be in shared memory. */
static bool is_copied(const job *j, const deputy_buffer *input)
{
    return j->op == OP_SHAPES && input->data && !shared_memory_find(input->data, input->bytes);
}

static deputy_status make_desk(remote *r, size_t bytes, const deadline *until, place *out)
{
    if (!r->desk || r->desk->bytes < bytes) {
        shared_memory_free(r->desk);
        TRY(shared_memory_create(bytes > SMALL_DESK_BYTES ? bytes : SMALL_DESK_BYTES, false,
                                 &r->desk));
    }
    return locate(r, r->desk, r->desk->data, bytes, true, until, out);
}

static deputy_status place_buffer(remote *r, const deputy_buffer *buffer, bool output,
                                  const deadline *until, placed_buffer *out)
{
    *out = (placed_buffer){{NO_SLOT, 0, buffer->bytes}, !buffer->data, buffer->shape};
    if (!buffer->data || !buffer->bytes)
        return DEPUTY_OK;
    const shared_memory *memory = shared_memory_find(buffer->data, buffer->bytes);
    if (!memory)
        return fail(DEPUTY_INVALID, "a buffer for a worker must lie in shared memory");
    return locate(r, memory, buffer->data, buffer->bytes, output, until, &out->place);
}

static deputy_status lay_out(remote *r, const job *j, const deadline *until, request *question)
{
    size_t used = list_bytes(j) + aligned(j->result_bytes);
    size_t bytes = used;
    for (uint32_t i = 0; i < j->input_count; i++)
        if (is_copied(j, &j->call->inputs[i]))
            bytes += aligned(j->call->inputs[i].bytes + DEPUTY_BUFFER_PADDING);
    place desk;
    TRY(make_desk(r, bytes, until, &desk));
    question->buffers = (place){desk.slot, 0, list_bytes(j)};
    question->subject = (place){desk.slot, list_bytes(j), j->result_bytes};

    placed_buffer *list = r->desk->data;
    for (uint32_t i = 0; i < j->input_count; i++) {
        const deputy_buffer *input = &j->call->inputs[i];
        if (!is_copied(j, input)) {
            TRY(place_buffer(r, input, false, until, &list[i]));
            continue;
        }
        memcpy((char *)r->desk->data + used, input->data, input->bytes);
        list[i] = (placed_buffer){{desk.slot, used, input->bytes}, false, input->shape};
        used += aligned(input->bytes + DEPUTY_BUFFER_PADDING);
    }
    for (uint32_t i = 0; i < j->output_count; i++)
        TRY(place_buffer(r, &j->call->outputs[i], true, until, &list[j->input_count + i]));
    return DEPUTY_OK;
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

static deputy_status take_blob(remote *r, job *j, uint64_t bytes, const deadline *until)
{
    if (bytes >= MAX_BLOB_BYTES)
        return fail(DEPUTY_FAILED, "a compiled slice of %llu bytes is too large to keep",
                    (unsigned long long)bytes);
    request question = {.op = OP_TAKE_BLOB};
    reply answer;
    TRY(make_desk(r, bytes, until, &question.subject));
    TRY(worker_ask(r->worker, &question, -1, until, &answer));
    j->blob = malloc(bytes ? bytes : 1);
    if (!j->blob)
        return fail_memory();
    memcpy(j->blob, r->desk->data, bytes);
    j->blob_bytes = bytes;
    return DEPUTY_OK;
}

/* Everything is copied out before it is checked, so that the worker cannot change it afterwards. */
static deputy_status collect(remote *r, job *j, const reply *answer, const deadline *until)
{
    if (j->result_bytes)
        memcpy(j->result, (const char *)r->desk->data + list_bytes(j), j->result_bytes);
    const placed_buffer *outputs = (const placed_buffer *)r->desk->data + j->input_count;
    for (uint32_t i = 0; j->op == OP_SHAPES && i < j->output_count; i++)
        j->call->outputs[i].shape = outputs[i].shape;
    if (j->call)
        j->call->device_ns = answer->device_ns;
    j->compiled = answer->compiled;
    return j->op == OP_SAVE ? take_blob(r, j, answer->blob_bytes, until) : DEPUTY_OK;
}

static deputy_status exchange(remote *r, job *j, const deadline *until)
{
    request question = {
        .op = j->op,
        .compiled = j->compiled,
        .mode = j->slice.mode,
        .threads = j->slice.threads,
        .input_count = j->input_count,
        .output_count = j->output_count,
        .borrows_core = j->lends_core,
    };
    TRY(unmap_freed(r, until));
    TRY(lay_out(r, j, until, &question));
    int descriptor = -1;
    if (parcel_is_needed(j->op))
        TRY(parcel_pack(j, &descriptor));
    reply answer = {0};
    int64_t start = clock_now();
    deputy_status status = worker_ask(r->worker, &question, descriptor, until, &answer);
    int64_t elapsed = clock_now() - start;
    system_close(&descriptor);
    TRY(status);
    j->engine_ns = answer.engine_ns >= 0 && answer.engine_ns < elapsed ? answer.engine_ns : elapsed;
    return collect(r, j, &answer, until);
}

deputy_status remote_perform(remote *r, job *j, const deadline *until)
{
    if (j->op == OP_OPEN) {
        remote_clear(r);
        TRY(worker_start(j->settings->spec->name, j->settings->yielding, &r->worker));
    }
    deputy_status status = exchange(r, j, until);
    if (j->op != OP_RUN && r->desk && r->desk->bytes > LARGE_DESK_BYTES) {
        shared_memory_free(r->desk);
        r->desk = NULL;
    }
    return status;
}
