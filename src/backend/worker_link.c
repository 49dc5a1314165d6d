#include "backend/worker_link.h"

#include "backend/marshal.h"
#include "base/clock.h"
#include "os/platform.h"
#include "os/system_ipc.h"

#include <stdlib.h>
#include <string.h>

#define SMALL_MAP_BYTES 16384
#define LARGE_MAP_BYTES (1 << 20) /* A larger map is not kept after the call that needed it. */
#define MAX_BLOB_BYTES (UINT64_C(1) << 31)

typedef struct mapping {
    uint64_t id; /* 0 for a free slot. */
    size_t bytes;
    bool writable;
} mapping;

void worker_link_clear(worker_link *link)
{
    worker_destroy(link->worker);
    shared_memory_free(link->scratch_map);
    free(link->mappings);
    *link = (worker_link){0};
}

/* ---- The worker's mappings ------------------------------------------------------------------- */

static deputy_status unmap_freed(worker_link *link, const deadline *until)
{
    uint64_t frees = shared_memory_frees();
    for (uint32_t slot = 0; frees != link->frees_seen && slot < link->slot_count; slot++) {
        mapping *m = &link->mappings[slot];
        if (!m->id || shared_memory_exists(m->id))
            continue;
        reply answer;
        TRY(worker_ask(link->worker, &(request){.op = INVOKE_UNMAP, .subject.slot = slot}, NULL,
                       until, &answer));
        link->mapped_bytes -= m->bytes;
        link->mapped_count--;
        m->id = 0;
    }
    link->frees_seen = frees;
    return DEPUTY_OK;
}

static uint32_t find_slot(const worker_link *link, uint64_t id, bool writable)
{
    uint32_t slot = 0;
    while (slot < link->slot_count &&
           (link->mappings[slot].id != id || (id && link->mappings[slot].writable != writable)))
        slot++;
    return slot;
}

static deputy_status map(worker_link *link, const shared_memory *memory, bool writable,
                         const deadline *until, uint32_t *out_slot)
{
    uint32_t slot = *out_slot = find_slot(link, 0, false);
    if (slot == link->slot_count) {
        mapping *more = realloc(link->mappings, (slot + 1) * sizeof *more);
        if (!more)
            return fail_memory();
        link->mappings = more;
        link->mappings[link->slot_count++] = (mapping){0};
    }
    request question = {.op = INVOKE_MAP,
                        .descriptor_count = 1,
                        .subject = {slot, memory->offset, memory->bytes},
                        .writable = writable,
                        .is_packed = memory->buffer != NULL};
    int descriptor = memory->descriptor;
    if (memory->buffer)
        TRY(platform_buffer_pack(memory->buffer, &descriptor));
    reply answer;
    deputy_status status = worker_ask(link->worker, &question, &descriptor, until, &answer);
    if (memory->buffer)
        system_close(&descriptor);
    TRY(status);
    link->mappings[slot] = (mapping){memory->id, memory->bytes, writable};
    link->mapped_bytes += memory->bytes;
    link->mapped_count++;
    return DEPUTY_OK;
}

/* Where the worker sees [data, data + bytes), which lies in `memory`. */
static deputy_status locate(worker_link *link, const shared_memory *memory, const void *data,
                            size_t bytes, bool writable, const deadline *until, place *out)
{
    writable = writable || !memory->callers;
    *out = (place){find_slot(link, memory->id, writable),
                   (size_t)((const char *)data - (const char *)memory->data), bytes};
    return out->slot < link->slot_count ? DEPUTY_OK
                                        : map(link, memory, writable, until, &out->slot);
}

/* ---- The scratch map: buffers, then the result, then copies of inputs
 * ------------------------------- */

static size_t aligned(size_t bytes)
{
    return (bytes + 63) & ~(size_t)63;
}

static size_t list_bytes(const invocation *inv)
{
    return aligned(((size_t)inv->input_count + inv->output_count) * sizeof(placed_buffer));
}

/* Shapes may depend on the values of a few small inputs, which need not be in shared memory. */
static bool is_copied(const invocation *inv, const deputy_buffer *input)
{
    return inv->op == INVOKE_SHAPES && input->data &&
           !shared_memory_find(input->data, input->bytes);
}

static deputy_status make_scratch_map(worker_link *link, size_t bytes, const deadline *until,
                                      place *out)
{
    if (!link->scratch_map || link->scratch_map->bytes < bytes) {
        shared_memory_free(link->scratch_map);
        TRY(shared_memory_create(bytes > SMALL_MAP_BYTES ? bytes : SMALL_MAP_BYTES, false,
                                 &link->scratch_map));
    }
    return locate(link, link->scratch_map, link->scratch_map->data, bytes, true, until, out);
}

static deputy_status place_buffer(worker_link *link, const deputy_buffer *buffer, bool output,
                                  const deadline *until, placed_buffer *out)
{
    *out = (placed_buffer){{NO_SLOT, 0, buffer->bytes}, !buffer->data, buffer->shape};
    if (!buffer->data || !buffer->bytes)
        return DEPUTY_OK;
    const shared_memory *memory = shared_memory_find(buffer->data, buffer->bytes);
    if (!memory)
        return fail(DEPUTY_INVALID, "a buffer for a worker must lie in shared memory");
    return locate(link, memory, buffer->data, buffer->bytes, output, until, &out->place);
}

static deputy_status lay_out(worker_link *link, const invocation *inv, const deadline *until,
                             request *question)
{
    size_t used = list_bytes(inv) + aligned(inv->result_bytes);
    size_t bytes = used;
    for (uint32_t i = 0; i < inv->input_count; i++)
        if (is_copied(inv, &inv->call->inputs[i]))
            bytes += aligned(inv->call->inputs[i].bytes + DEPUTY_BUFFER_PADDING);
    place scratch_map;
    TRY(make_scratch_map(link, bytes, until, &scratch_map));
    question->buffers = (place){scratch_map.slot, 0, list_bytes(inv)};
    question->subject = (place){scratch_map.slot, list_bytes(inv), inv->result_bytes};

    placed_buffer *list = link->scratch_map->data;
    for (uint32_t i = 0; i < inv->input_count; i++) {
        const deputy_buffer *input = &inv->call->inputs[i];
        if (!is_copied(inv, input)) {
            TRY(place_buffer(link, input, false, until, &list[i]));
            continue;
        }
        memcpy((char *)link->scratch_map->data + used, input->data, input->bytes);
        list[i] = (placed_buffer){{scratch_map.slot, used, input->bytes}, false, input->shape};
        used += aligned(input->bytes + DEPUTY_BUFFER_PADDING);
    }
    for (uint32_t i = 0; i < inv->output_count; i++)
        TRY(place_buffer(link, &inv->call->outputs[i], true, until, &list[inv->input_count + i]));
    return DEPUTY_OK;
}

/* ---- Invocations
 * ------------------------------------------------------------------------------------ */

static deputy_status take_blob(worker_link *link, invocation *inv, uint64_t bytes,
                               const deadline *until)
{
    if (bytes >= MAX_BLOB_BYTES)
        return fail(DEPUTY_FAILED, "a compiled slice of %llu bytes is too large to keep",
                    (unsigned long long)bytes);
    request question = {.op = INVOKE_TAKE_BLOB};
    reply answer;
    TRY(make_scratch_map(link, bytes, until, &question.subject));
    TRY(worker_ask(link->worker, &question, NULL, until, &answer));
    inv->blob = malloc(bytes ? bytes : 1);
    if (!inv->blob)
        return fail_memory();
    memcpy(inv->blob, link->scratch_map->data, bytes);
    inv->blob_bytes = bytes;
    return DEPUTY_OK;
}

/* Everything is copied out before it is checked, so that the worker cannot change it afterwards. */
static deputy_status collect(worker_link *link, invocation *inv, const reply *answer,
                             const deadline *until)
{
    if (inv->result_bytes)
        memcpy(inv->result, (const char *)link->scratch_map->data + list_bytes(inv),
               inv->result_bytes);
    const placed_buffer *outputs =
        (const placed_buffer *)link->scratch_map->data + inv->input_count;
    for (uint32_t i = 0; i < inv->output_count; i++)
        if (inv->op == INVOKE_SHAPES ||
            (inv->op == INVOKE_RUN && inv->call->outputs[i].shape.rank == DEPUTY_OPEN))
            inv->call->outputs[i].shape = outputs[i].shape;
    if (inv->call)
        inv->call->device_ns = answer->device_ns;
    inv->compiled = answer->compiled;
    return inv->op == INVOKE_SAVE ? take_blob(link, inv, answer->blob_bytes, until) : DEPUTY_OK;
}

deputy_status worker_link_submit(worker_link *link, const invocation *inv, const deadline *until)
{
    request question = {
        .op = inv->op,
        .compiled = inv->compiled,
        .mode = inv->slice.mode,
        .threads = inv->slice.threads,
        .input_count = inv->input_count,
        .output_count = inv->output_count,
        .follows_caller = inv->follows_caller,
    };
    TRY(unmap_freed(link, until));
    TRY(lay_out(link, inv, until, &question));
    descriptor_list sent = {0};
    deputy_status status = marshal_is_needed(inv->op) ? marshal_pack(inv, &sent) : DEPUTY_OK;
    question.descriptor_count = sent.count;
    link->submitted_at = clock_now();
    if (status == DEPUTY_OK)
        status = worker_submit(link->worker, &question, sent.items);
    protocol_close_descriptors(&sent);
    return status;
}

deputy_status worker_link_wait(worker_link *link, invocation *inv, const deadline *until)
{
    reply answer = {0};
    TRY(worker_wait(link->worker, inv->op, until, &answer));
    int64_t elapsed = clock_now() - link->submitted_at;
    inv->engine_ns =
        answer.engine_ns >= 0 && answer.engine_ns < elapsed ? answer.engine_ns : elapsed;
    return collect(link, inv, &answer, until);
}

deputy_status worker_link_perform(worker_link *link, invocation *inv, const deadline *until)
{
    if (inv->op == INVOKE_OPEN) {
        worker_link_clear(link);
        TRY(worker_start(inv->settings->spec->name, inv->settings->yielding, &link->worker));
    }
    deputy_status status = worker_link_submit(link, inv, until);
    if (status == DEPUTY_OK)
        status = worker_link_wait(link, inv, until);
    if (inv->op != INVOKE_RUN && link->scratch_map && link->scratch_map->bytes > LARGE_MAP_BYTES) {
        shared_memory_free(link->scratch_map);
        link->scratch_map = NULL;
    }
    return status;
}
