/* Computes a slice on the CPU engine. To change a node's results before later nodes read them, the
 * slice is cut after that node's group into stages, and each stage is compiled on its own. */
#ifndef DEPUTY_SIM_STAGES_H
#define DEPUTY_SIM_STAGES_H

#include "faults.h"

typedef struct engine {
    const deputy_backend_table *table;
    void *instance;
} engine;

typedef struct pipeline pipeline;

/* `selected` are the faults that its runs can meet. It borrows the slice's graph and `in`. */
deputy_status pipeline_compile(engine cpu, const deputy_slice *slice, deputy_precision precision,
                               const injector *in, fault_set selected, pipeline **out);
deputy_status pipeline_run(pipeline *p, deputy_call *call, fault_set due);
void pipeline_release(pipeline *p); /* NULL is allowed. */

#endif
