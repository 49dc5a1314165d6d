/* A job's settings, graph and blob on their way to a worker, in sealed memory. The application
 * never maps a parcel, and the worker reads weights straight from it. */
#ifndef DEPUTY_BACKEND_MARSHAL_H
#define DEPUTY_BACKEND_MARSHAL_H

#include "backend/job.h"

bool parcel_is_needed(operation op);
/* The caller closes the descriptor. */
MUST_CHECK deputy_status parcel_pack(const job *j, int *out_descriptor);

typedef struct parcel {
    void *data;
    size_t bytes;
    pool pool;
    graph *graph;
} parcel;

/* Fills in the job, whose `op` is set, with what lasts until parcel_close. Close it in any case. */
MUST_CHECK deputy_status parcel_unpack(int descriptor, job *j, parcel *out);
void parcel_close(parcel *p);

#endif
