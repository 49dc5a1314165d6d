/* An invocation's settings, graph and blob on their way to a worker, in sealed memory. The
 * application never maps it, and the worker reads weights straight from it. */
#ifndef DEPUTY_BACKEND_MARSHAL_H
#define DEPUTY_BACKEND_MARSHAL_H

#include "backend/invocation.h"

bool marshal_is_needed(operation op);
/* The caller closes the descriptor. */
MUST_CHECK deputy_status marshal_pack(const invocation *inv, int *out_descriptor);

typedef struct marshalled {
    void *data;
    size_t bytes;
    pool pool;
    graph *graph;
} marshalled;

/* Fills in the invocation, whose `op` is set, with what lasts until marshal_close. Close it in any
 * case. */
MUST_CHECK deputy_status marshal_unpack(int descriptor, invocation *inv, marshalled *out);
void marshal_close(marshalled *p);

#endif
