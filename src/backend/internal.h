/* Backends and compiled slices, from the inside. */
#ifndef DEPUTY_BACKEND_INTERNAL_H
#define DEPUTY_BACKEND_INTERNAL_H

#include "backend/growth.h"
#include "backend/remote.h"
#include "backend/turn.h"

struct backend {
    /* Constant once it is open. */
    pool pool;
    backend_settings settings;
    backend_spec spec;
    deputy_capabilities capabilities;
    hash settings_key, device_key, identity;
    struct device_queue *queue;
    unsigned fork_count;

    /* Guarded by the list of backends. */
    int references;
    bool findable;
    backend *next;

    /* The turn's holder's. */
    instance local;
    remote remote;

    /* Guarded by the turn's lock. */
    turn turn;
    compiled *named;
    compiled *released; /* Left for the turn's holder to free... */
    bool doomed;        /* ...and likewise the worker to end. */
    growth growth;

    _Atomic uint64_t generation; /* Goes up when compiled slices are lost. */
    _Atomic uint64_t epoch;      /* As in growth_sample, and odd while such a call lasts. */
    _Atomic uint64_t runs, mapped_bytes, mapped_count;
    atomic_int process;
};

struct compiled {
    backend *backend;
    handle handle;
    uint64_t generation;
    unsigned fork_count;
    unsigned runs; /* Counted only until the slice is warm. */
    graph *graph;  /* Only in this process. */
    bool was_loaded;
    atomic_bool takes_long;

    /* Guarded by the turn's lock. */
    int references;
    bool has_key;
    hash key;
    compiled *next; /* Among the named, and later among the released. */

    uint32_t input_count, output_count;
    deputy_type output_types[];
};

void backend_retain(backend *b);
/* Takes a turn, does the job and checks it. `c` is the slice it names or makes, or NULL. */
MUST_CHECK deputy_status backend_perform(backend *b, job *j, compiled *c, timeout limit);
/* Frees a slice that has no references, now or when the current slow call ends. */
void backend_discard(compiled *c);

#endif
