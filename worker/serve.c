#include "serve.h"

#include "backend/marshal.h"
#include "backend/services.h"
#include "backend/shortage.h"
#include "backend/streaming.h"
#include "base/text.h"
#include "graph/weights.h"
#include "journal/log.h"
#include "os/anchor.h"
#include "os/platform.h"
#include "os/system_ipc.h"
#include "os/system_memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct view {
    char *data;
    size_t bytes;
    deputy_shared shared; /* It describes `data` itself. Its id is 0 unless it has a descriptor. */
    hardware_buffer *buffer; /* Or NULL. */
} view;

/* What the application knows as a compiled slice's handle. */
typedef struct held_slice {
    handle compiled;
    marshalled arguments; /* They hold the slice's graph. */
    bool is_large;
    bool has_run;
} held_slice;

static struct {
    mailbox *box;
    int event_fd;
    pid_t process;
    instance backend;
    marshalled settings;
    pool pool;   /* It holds the settings again, with absolute paths. */
    view *views; /* There is one for each slot. */
    uint32_t view_count;
    uint64_t maps;
    deputy_buffer *buffers;
    size_t buffer_room;
    void *blob; /* It is kept from INVOKE_SAVE until INVOKE_TAKE_BLOB. */
} self;

/* ---- Crashes and log lines ------------------------------------------------------------------- */

/* Tells the application at once. The kernel would first free this process's memory. */
static void on_crash(int number)
{
    if (getpid() == self.process) {
        self.box->was_short = shortage_explains_signal(number);
        self.box->fatal_signal = number;
        system_signal_eventfd(self.event_fd);
    }
    raise(number);
}

static void close_socket(void)
{
    close(WORKER_SOCKET);
}

static void watch_crashes(void)
{
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    struct sigaction action = {.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &action, NULL);
    pthread_atfork(NULL, NULL, close_socket); /* A driver's child must not hide this one's end. */
}

static void forward_line(void *user, deputy_log_level level, const char *text)
{
    char line[MESSAGE_SIZE];
    text_format(line, sizeof line, "%d%.*s\n", (int)level, MESSAGE_SIZE - 3, text);
    protocol_ring_write(user, line, strlen(line));
}

/* ---- Buffers --------------------------------------------------------------------------------- */

/* Takes the descriptor, if it has a use for it later. */
static deputy_status map(const request *q, int *descriptor)
{
    uint32_t slot = q->subject.slot;
    if (slot >= self.view_count) {
        view *more = realloc(self.views, ((size_t)slot + 1) * sizeof *more);
        if (!more)
            return fail_memory();
        memset(more + self.view_count, 0, (slot + 1 - self.view_count) * sizeof *more);
        self.views = more;
        self.view_count = slot + 1;
    }
    view *v = &self.views[slot];
    v->bytes = q->subject.bytes;
    if (q->is_packed)
        return platform_buffer_unpack(*descriptor, v->bytes, q->writable, &v->buffer,
                                      (void **)&v->data);
    TRY(system_map(*descriptor, q->subject.offset, v->bytes, q->writable, (void **)&v->data));
    v->shared =
        (deputy_shared){++self.maps, *descriptor, q->subject.offset + v->bytes, q->subject.offset};
    *descriptor = -1;
    return DEPUTY_OK;
}

static void unmap(view *v)
{
    if (v->buffer) {
        platform_buffer_release(v->buffer);
    } else {
        system_unmap(v->data, v->bytes);
        system_close(&v->shared.descriptor);
    }
    *v = (view){0};
}

static bool find_shared(const deputy_buffer *buffer, deputy_shared *out)
{
    for (uint32_t slot = 0; slot < self.view_count; slot++) {
        const view *v = &self.views[slot];
        uintptr_t offset = (uintptr_t)buffer->data - (uintptr_t)v->data;
        if (!v->shared.id || offset >= v->bytes || buffer->bytes > v->bytes - offset)
            continue;
        *out = v->shared;
        out->offset += offset;
        return true;
    }
    return false;
}

static void *address_of(place p)
{
    static alignas(4096) char nothing[DEPUTY_BUFFER_PADDING];
    return p.slot < self.view_count ? self.views[p.slot].data + p.offset : nothing;
}

static deputy_status refuse_to_allocate(deputy_call *call, uint32_t output,
                                        const deputy_shape *shape)
{
    (void)call, (void)shape;
    return fail(DEPUTY_UNSUPPORTED, "in a worker, output %u must come with its shape", output);
}

static deputy_status set_out_buffers(const request *q, deputy_call *call)
{
    size_t count = (size_t)q->input_count + q->output_count;
    if (count >= self.buffer_room) {
        deputy_buffer *more = realloc(self.buffers, (count + 1) * sizeof *more);
        if (!more)
            return fail_memory();
        self.buffers = more;
        self.buffer_room = count + 1;
    }
    const placed_buffer *list = address_of(q->buffers);
    for (size_t i = 0; i < count; i++) {
        bool empty =
            q->op != INVOKE_SHAPES && !list[i].place.bytes && !shape_is_open(&list[i].shape);
        void *data = list[i].absent && !empty ? NULL : address_of(list[i].place);
        self.buffers[i] = (deputy_buffer){data, list[i].place.bytes, list[i].shape};
    }
    *call = (deputy_call){.inputs = self.buffers,
                          .outputs = self.buffers + q->input_count,
                          .allocate = refuse_to_allocate};
    return DEPUTY_OK;
}

/* ---- Invocations
 * ------------------------------------------------------------------------------------ */

static bool is_large(const deputy_graph *weighed)
{
    footprint size = graph_footprint(weighed);
    return size.weights + size.tensors >= LARGE_WEIGHTS_BYTES;
}

static deputy_status make_slice(invocation *inv, marshalled *p, reply *out)
{
    held_slice *held = malloc(sizeof *held);
    deputy_status status = held ? invocation_perform(&self.backend, inv) : fail_memory();
    if (status != DEPUTY_OK) {
        free(held);
        return status;
    }
    marshal_drop_blob(p);
    *held = (held_slice){inv->compiled, *p, is_large(&p->graph->view), false};
    *p = (marshalled){0};
    out->compiled = held;
    return DEPUTY_OK;
}

/* Keeps whatever must outlast the invocation, and frees what the invocation has ended. */
static deputy_status finish(const request *q, invocation *inv, marshalled *p, reply *out)
{
    out->engine_ns = inv->engine_ns;
    out->device_ns = inv->call->device_ns;
    held_slice *held = q->compiled;
    if (q->op == INVOKE_OPEN) {
        self.settings = *p;
        *p = (marshalled){0};
    } else if (q->op == INVOKE_RELEASE) {
        marshal_close(&held->arguments);
        free(held);
    } else if (q->op == INVOKE_SAVE) {
        free(self.blob);
        self.blob = inv->blob;
        out->blob_bytes = inv->blob_bytes;
        return invocation_check(inv);
    } else if (q->op == INVOKE_SHAPES || q->op == INVOKE_RUN) {
        placed_buffer *outputs = (placed_buffer *)address_of(q->buffers) + q->input_count;
        for (uint32_t i = 0; i < q->output_count; i++)
            outputs[i].shape = inv->call->outputs[i].shape;
    }
    return DEPUTY_OK;
}

static deputy_status move_to_scratch_folder(invocation *opening)
{
    pool *p = &self.pool;
    backend_settings *settings = pool_copy(p, opening->settings, sizeof *settings);
    backend_spec *spec = pool_copy(p, opening->settings->spec, sizeof *spec);
    deputy_option *own = POOL_NEW(p, deputy_option, opening->settings->spec->option_count);
    if (p->failed)
        return fail_memory();
    for (uint32_t i = 0; i < spec->option_count; i++) {
        const deputy_option *given = &spec->options[i];
        own[i] = (deputy_option){given->key, anchor_option(p, given->key, given->value)};
    }
    spec->options = own;
    spec->argument = anchor_option(p, "", spec->argument);
    settings->spec = spec;
    settings->litert_library = anchor_option(p, "", settings->litert_library);
    settings->onnxruntime_library = anchor_option(p, "", settings->onnxruntime_library);
    opening->settings = settings;
    scratch_enter();
    return p->failed ? fail_memory() : DEPUTY_OK;
}

static deputy_status perform(const request *q, const descriptor_list *received, marshalled *p,
                             reply *out)
{
    deputy_call call;
    TRY(set_out_buffers(q, &call));
    const held_slice *held = q->compiled;
    invocation inv = {.op = q->op,
                      .slice = {.mode = q->mode, .threads = q->threads},
                      .compiled = held ? held->compiled : NULL,
                      .call = &call,
                      .result = address_of(q->subject),
                      .result_bytes = q->subject.bytes};
    if (received->count) {
        TRY(marshal_unpack(received, &inv, p));
        if (q->op == INVOKE_OPEN)
            TRY(move_to_scratch_folder(&inv));
    }
    if (q->op == INVOKE_COMPILE || q->op == INVOKE_LOAD)
        return make_slice(&inv, p, out);
    TRY(invocation_perform(&self.backend, &inv));
    return finish(q, &inv, p, out);
}

/* Every descriptor is taken off the socket, even after one that there was no room for. */
static deputy_status receive(const request *q, descriptor_list *out)
{
    deputy_status status = DEPUTY_OK;
    for (; out->count < q->descriptor_count; out->count++) {
        out->items[out->count] = protocol_receive_descriptor(WORKER_SOCKET);
        if (out->items[out->count] < 0)
            status = fail_errno("the worker cannot receive a descriptor");
    }
    if (status != DEPUTY_OK)
        protocol_close_descriptors(out);
    return status;
}

/* An engine packs its weights as it compiles or in the first run, and then no longer reads the
 * file that it had them from. What it freed meanwhile would stay in the heap. */
static void give_memory_back(const held_slice *held)
{
    system_trim_heap();
    if (!held)
        return;
    streaming_release(&held->arguments.graph->view);
    marshal_release_pages(&held->arguments);
}

/* Whether the request may leave much memory that is no longer needed. */
static bool note_use(const request *q)
{
    held_slice *held = q->compiled;
    if (!held)
        return q->descriptor_count > 1 || q->op == INVOKE_TAKE_BLOB;
    bool is_routine = q->op == INVOKE_RUN && held->has_run;
    held->has_run |= q->op == INVOKE_RUN;
    return held->is_large && !is_routine;
}

static deputy_status answer(const request *q, reply *out)
{
    descriptor_list received = {0};
    TRY(receive(q, &received));
    bool leaves_garbage = note_use(q);
    deputy_status status = DEPUTY_OK;
    marshalled p = {0};
    if (q->op == INVOKE_MAP) {
        status = map(q, received.items);
    } else if (q->op == INVOKE_UNMAP) {
        unmap(&self.views[q->subject.slot]);
    } else if (q->op == INVOKE_TAKE_BLOB) {
        memcpy(address_of(q->subject), self.blob, q->subject.bytes);
        free(self.blob);
        self.blob = NULL;
    } else {
        status = perform(q, &received, &p, out);
    }
    leaves_garbage |= p.bytes >= LARGE_WEIGHTS_BYTES || out->compiled;
    marshal_close(&p);
    protocol_close_descriptors(&received);
    if (leaves_garbage)
        give_memory_back(q->op == INVOKE_RUN ? q->compiled : out->compiled);
    return status;
}

void serve_requests(mailbox *box, int event_fd)
{
    self.box = box;
    self.event_fd = event_fd;
    self.process = getpid();
    watch_crashes();
    services_set_shared_finder(find_shared);
    log_set_sink(forward_line, &box->log);
    /* A system call filter that forbids this ends the worker here, before its caller tries. */
    core_set own;
    bool knows_cores = system_get_cores(&own);
    if (knows_cores)
        system_restore_cores(&own);
    for (unsigned served = 0;;) {
        system_wait_on_word(&box->asked, served++);
        request question = box->request;
        if (question.follows_caller && knows_cores)
            system_restore_cores(&own);
        log_set_level(question.log_level);
        reply result = {0};
        result.status = (int32_t)answer(&question, &result);
        if (result.status != DEPUTY_OK)
            memcpy(box->message, status_message(), sizeof box->message);
        box->reply = result;
        box->answered = served;
        system_signal_eventfd(event_fd);
    }
}
