/* An open backend, in a worker or in this process: the one wrapper around each of its calls.
 *
 * Safe from any thread: calls take turns, except the runs of a re-entrant backend in this process.
 * A worker that crashes (DEPUTY_CRASHED), misses a deadline (DEPUTY_TIMEOUT) or reports
 * DEPUTY_RESET can write to no buffer once the call returns. Its compiled slices then fail with
 * DEPUTY_RESET, and the next call that names no compiled slice starts a new worker.
 *
 * Backends on a device that only one process can open all use one worker, where those that serve go
 * first. */
#ifndef DEPUTY_BACKEND_BACKEND_H
#define DEPUTY_BACKEND_BACKEND_H

#include "graph/graph.h"
#include "journal/journal.h"
#include "options/options.h"

typedef struct backend backend;
typedef struct compiled compiled;

/* Everything is copied. */
typedef struct backend_settings {
    const backend_spec *spec;
    uint32_t formats;
    const char *litert_library, *onnxruntime_library;
    const void *host_api;
    bool isolated;
    bool serving;
    bool yielding; /* The worker runs at low priority. */
    bool shared;   /* Whoever opens it with equal settings gets the same backend. */
} backend_settings;

/* Looks at memory while a worker is at work. If it fails, the worker is ended. */
typedef struct memory_guard {
    deputy_status (*check)(const struct memory_guard *self);
    bool is_armed;
} memory_guard;

/* How long a call may take. None of it holds in this process, where nothing can be taken back. */
typedef struct timeout {
    int64_t ns;                   /* From when the call's turn comes. */
    const atomic_bool *cancelled; /* Or NULL. Once set, DEPUTY_CANCELLED follows within 20 ms. */
    const memory_guard *guard;    /* Or NULL. */
} timeout;

#define NO_LIMIT ((timeout){.ns = INT64_MAX / 2})

MUST_CHECK deputy_status backend_open(const backend_settings *settings, timeout limit,
                                      backend **out);
/* Adds a reference, which backend_close gives back. */
void backend_retain(backend *b);
/* NULL is allowed. It lives on until its last compiled slice is released. */
void backend_close(backend *b);

/* Asked once, when it opens, and checked. Valid as long as the backend. */
const deputy_capabilities *backend_capabilities(const backend *b);
/* Covers its kind, argument, options, device and version, and not its name. */
hash backend_identity(const backend *b);
const char *backend_name(const backend *b);
bool backend_is_isolated(const backend *b);

typedef struct slice_request {
    graph *graph; /* Retained by a slice that is compiled from it in this process. */
    int mode;
    int threads;
} slice_request;

/* These are the table's functions of the same names. Whatever they give back has been checked. */
MUST_CHECK deputy_status backend_accept(backend *b, const slice_request *slice, timeout limit,
                                        deputy_verdict *out);
MUST_CHECK deputy_status backend_compile(backend *b, const slice_request *slice, timeout limit,
                                         compiled **out);
MUST_CHECK deputy_status backend_load(backend *b, const slice_request *slice, const void *blob,
                                      size_t bytes, timeout limit, compiled **out);
MUST_CHECK deputy_status backend_estimate(backend *b, const slice_request *slice, timeout limit,
                                          deputy_cost *out_slice, deputy_cost *out_nodes);
MUST_CHECK deputy_status backend_node_times(backend *b, const slice_request *slice,
                                            deputy_call *call, timeout limit, int64_t *out_ns);
MUST_CHECK deputy_status backend_sense(backend *b, timeout limit, deputy_readings *out);
MUST_CHECK deputy_status compiled_save(compiled *c, timeout limit, void **out_blob,
                                       size_t *out_bytes);
MUST_CHECK deputy_status compiled_shapes(compiled *c, deputy_call *call, timeout limit);

/* For a worker, each buffer must lie in shared memory, or be empty. Allocates nothing once the
 * worker has mapped that memory. DEPUTY_BUSY, at once, while the backend does something slow for
 * another thread, such as compiling. `out_engine_ns`, the time less the hand-over, may be NULL. */
MUST_CHECK deputy_status compiled_run(compiled *c, deputy_call *call, timeout limit,
                                      int64_t *out_engine_ns);

/* The two halves of compiled_run, for a backend in a worker. Unless the first fails, the same
 * thread must call the second with the same call. Until then it holds the backend, and the worker
 * may use the buffers. The limit counts from the first, but an answer that is there is never late.
 */
MUST_CHECK deputy_status compiled_submit(compiled *c, deputy_call *call, timeout limit);
MUST_CHECK deputy_status compiled_wait(compiled *c, deputy_call *call, int64_t *out_engine_ns);

/* Whether a call that failed with this status has taken its worker with it. */
static inline bool backend_lost_worker(deputy_status status)
{
    return status == DEPUTY_CRASHED || status == DEPUTY_KILLED || status == DEPUTY_TIMEOUT ||
           status == DEPUTY_RESET;
}

/* Whether the slice has been lost with its worker, so that a run would fail with DEPUTY_RESET. */
bool compiled_is_lost(const compiled *c);
/* Its runs then wait for another thread's slow call, and never fail with DEPUTY_BUSY. */
void compiled_make_patient(compiled *c);

/* Whether the slice came from backend_load. Such a slice must not be saved. */
bool compiled_was_loaded(const compiled *c);

/* How long it took to compile or to load. */
int64_t compiled_making_ns(const compiled *c);

/* Gives `c` a key, under which backend_find gives further references to it while it is usable. */
void compiled_name(compiled *c, hash key);
compiled *backend_find(backend *b, hash key);
/* NULL is allowed. Never waits for another thread's slow call. */
void compiled_release(compiled *c);

/* The process that the backend runs in, or 0 while it has no worker. */
int backend_process(const backend *b);
/* The worker's resident memory, or 0 in this process. */
size_t backend_memory_bytes(backend *b);
/* Ends the worker if its memory or descriptors have kept growing over runs, as a leak makes them,
 * and then fails with DEPUTY_RESET and the figures. Cheap enough to call ten times a second. */
MUST_CHECK deputy_status backend_check_growth(backend *b);
/* Whether a call that failed so only found its slice gone, because a tuning had ended the worker
 * that they share. That says nothing against the slice. */
bool backend_was_reset_by_tuning(const backend *b, deputy_status status);
/* Ends the worker, because its state is in doubt. */
void backend_restart(backend *b);

/* The backend's device queue: serving backends with the same name and spec share one. */
struct device_queue *backend_queue(backend *b);
/* Only src/backend has a use for these. The way that its next call takes, which lasts as long as
 * the backend; and whether that call tunes in a worker that may also serve. */
struct channel *backend_channel(backend *b);
bool backend_is_guest(const backend *b);

#endif
