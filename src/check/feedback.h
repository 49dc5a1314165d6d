/* Finds state: an output that the application gives back as an input of a later call. An error in
 * it builds up from call to call. Pure; the caller keeps calls from overlapping. */
#ifndef DEPUTY_CHECK_FEEDBACK_H
#define DEPUTY_CHECK_FEEDBACK_H

#include "base/pool.h"
#include "graph/graph.h"

#define FEEDBACK_DEPTH 8 /* So many streams may take turns on one model. */

typedef struct feedback_output {
    bool may_be_state, is_state;
    uint32_t sightings;
    uint64_t recent[FEEDBACK_DEPTH]; /* Digests of its latest values that have not come back. */
} feedback_output;

typedef struct feedback {
    const deputy_graph *view;
    feedback_output *outputs;
    bool *may_take_state; /* For each input. */
    uint64_t *digests;    /* For each input, in the latest call. */
    uint32_t calls;
    bool is_possible; /* Some output could fit some input. */
} feedback;

/* Sets of outputs are kept in 64 bits. The last bit stands for all the outputs from there on. */
static inline uint64_t feedback_bit(uint32_t output)
{
    return UINT64_C(1) << (output < 63 ? output : 63);
}

/* Borrows the graph, whose shapes may be open. Fails through the pool. */
void feedback_init(feedback *f, pool *memory, const deputy_graph *view);

/* Whether the call with this number, from 0, is worth a look. Most are not, so that the digests
 * cost next to nothing. */
bool feedback_is_due(const feedback *f, uint64_t call);

/* A look has two steps, since an output may be written over an input. The first says whether it has
 * found more state. */
bool feedback_see_inputs(feedback *f, const deputy_buffer *inputs);
void feedback_see_outputs(feedback *f, const deputy_buffer *outputs);

#endif
