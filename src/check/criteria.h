/* All that one plan's answers are judged by: the parts of its outputs, and a tolerance for each. */
#ifndef DEPUTY_CHECK_CRITERIA_H
#define DEPUTY_CHECK_CRITERIA_H

#include "check/envelope.h"
#include "check/tolerance.h"

typedef struct criteria {
    part_list list;
    tolerance *tolerances;
    /* For each tensor at a slice's edge, the values that tuning has checked. They tell something of
     * the inputs, so they are never stored, and a stored plan has none. */
    envelope *envelopes;
    uint32_t envelope_count;
    pool pool;
} criteria;

typedef struct criteria_request {
    const graph *graph;     /* It must outlive the criteria. */
    const int32_t *tensors; /* The judged ones, starting with the graph's outputs. */
    uint32_t tensor_count;
    const arithmetic *of_targets; /* As for arithmetic_trace. */
    uint64_t state_outputs;       /* A bit for each output that comes back as an input. */
    bool is_all_on_cpu;           /* With or without rewrites. */
    tolerance_terms
        terms; /* But for those about arithmetic and state, which are each part's own. */
} criteria_request;

/* The tolerances start with no evidence. */
MUST_CHECK deputy_status criteria_create(const criteria_request *request, criteria **out);
void criteria_destroy(criteria *c); /* NULL is allowed. */
void criteria_set_evidence(criteria *c, uint32_t part_number, part_evidence evidence);
/* Takes the levels of a run that was within budget. When out of memory it leaves them out. */
void criteria_add_levels(criteria *c, const tensor_level *levels, uint32_t count);
void criteria_copy_envelopes(criteria *c, const criteria *from); /* Likewise. */

/* `"scores" in "y"`, or `"y"` if the part is all of its output. */
const char *criteria_label(const criteria *c, uint32_t part_number, char *text, size_t size);

#endif
