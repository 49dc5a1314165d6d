/* Lets an application bind an output over an input, as it does with a state that is updated in
 * place. A call may be run twice, compared and copied, so its inputs must stay intact until it
 * ends. Such an output is therefore written elsewhere, and is put in its place only after a
 * success. */
#ifndef DEPUTY_RUN_OVERLAP_H
#define DEPUTY_RUN_OVERLAP_H

#include "base/status.h"

#include <deputy/backend.h>

#include <stdatomic.h>

/* It keeps one call's memory for the next, and is empty when zeroed. */
typedef struct overlap_spare {
    struct staging *_Atomic staging;
} overlap_spare;

void overlap_spare_free(overlap_spare *spare);

typedef deputy_status overlap_runner(void *user, deputy_call *call);

/* Has `run` answer a call in which no output overlaps an input or another output, including those
 * that are allocated on the way. Any number of threads may share a spare, for one graph. */
MUST_CHECK deputy_status overlap_run(overlap_spare *spare, const deputy_graph *view,
                                     deputy_call *call, overlap_runner *run, void *user);

#endif
