/* The parts of a graph's outputs. Each is judged on its own scale, from the output's own buffer. */
#ifndef DEPUTY_CHECK_PARTS_H
#define DEPUTY_CHECK_PARTS_H

#include "check/strided.h"
#include "graph/graph.h"

typedef enum part_kind {
    PART_VALUES,
    PART_PROBABILITIES, /* Of a softmax. Small ones are small on purpose, so they share one scale.
                         */
    PART_MASK,          /* Of a sigmoid: probabilities that each decide something at one half. */
    PART_CHOICES,       /* One choice for each place, as an ArgMax makes. */
    PART_LIST,          /* Chosen rows, which a near tie may reorder, add or drop. */
    PART_EXACT,         /* Integer arithmetic, which has no rounding to allow for. */
} part_kind;

typedef struct output_part {
    part_kind kind;
    uint32_t output;             /* Its position among the judged tensors. */
    const deputy_tensor *tensor; /* That output. */
    /* The tensor that was moved there, and its position in the graph. Without a graph, these are
     * the output itself and DEPUTY_NO_TENSOR. */
    const char *name;
    int32_t source;
    strided place;     /* In the source's shape. It is open if the output's shape is. */
    int32_t scores;    /* For probabilities: the tensor that they were made from. */
    int32_t list_axis; /* For PART_LIST. */
    double step;       /* Between neighbouring values if they are quantised, or else 0. */
    bool is_coarse;    /* There is quantised arithmetic before it. */
} output_part;

typedef struct part_list {
    output_part *parts; /* In the order of their outputs. */
    uint32_t count;
    /* The real numbers that the choices among the parts were made from. */
    int32_t *feeds;
    uint32_t feed_count;
} part_list;

/* The parts of these tensors of `g`. The list lives in `memory`, and borrows from the graph. */
MUST_CHECK deputy_status parts_find(const graph *g, const int32_t *tensors, uint32_t count,
                                    pool *memory, part_list *out);
/* All of a tensor as one part, for when there is no graph. It borrows the tensor. */
output_part part_of_tensor(const deputy_tensor *tensor);

/* Where the part lies when its output has this shape, which must fit that tensor. */
strided part_place(const output_part *p, const deputy_shape *shape);

static inline bool part_is_discrete(const output_part *p)
{
    return p->kind >= PART_CHOICES;
}

#endif
