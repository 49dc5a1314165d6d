/* A lane's tensors whose shapes depend on values, as rewrite/varying.h sorts them. Only cpu slices
 * write them. An open one has memory of its own, which grows, and an assumed one is checked. */
#ifndef DEPUTY_RUN_VARYING_H
#define DEPUTY_RUN_VARYING_H

#include "run/runner.h"

/* The buffer that a slice gets for an output. If its shape is open, cpu fills that in. */
deputy_buffer varying_room(const runner *r, const lane *l, uint32_t c);

/* Runs a slice that has a node with NODE_VARIES, again if an open output has outgrown its memory.
 * If it fails, the lane's `misfits` has the assumed tensors that were, or may have been, wrong. */
MUST_CHECK deputy_status varying_run(const runner *r, lane *l, const step *st, deputy_call *call,
                                     timeout limit, int64_t *out_engine_ns);
void varying_free(const runner *r, lane *l);

#endif
