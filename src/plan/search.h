/* What the planner's files share. Slices are runs of a dependency order, so they form no cycle.
 * sweep.c finds the best targets for one order, order.c a good order for given targets, and
 * limits.c trades the objective against the limits. Every result is offered to `best`. */
#ifndef DEPUTY_PLAN_SEARCH_H
#define DEPUTY_PLAN_SEARCH_H

#include "base/pool.h"
#include "plan/planner.h"

#define NO_GROUP (-1)

typedef uint32_t target_set; /* 1 << target */

typedef struct candidate {
    int32_t *order;
    uint8_t *target;
    struct score {
        double ns, energy; /* Energy is in milliwatt-nanoseconds. */
        int64_t memory_bytes;
        double loss;
        uint32_t slice_count;
        target_set used;
        int64_t rank; /* The sum of the groups' targets, which breaks ties. */
        double value; /* Of the objective. */
        double miss;  /* The sum of the limits' relative excesses. */
    } score;
} candidate;

/* What one unit of each costs. The price of time may be negative. */
typedef struct prices {
    double ns, energy, memory, loss;
} prices;

/* Group g's neighbours are groups[first[g]] up to groups[first[g + 1]], with repeats. */
typedef struct links {
    size_t *first;
    int32_t *groups;
} links;

typedef enum direction { FORWARD, BACKWARD } direction;
typedef enum limit { TIME_LIMIT, POWER_LIMIT, MEMORY_LIMIT, LOSS_LIMIT, LIMIT_COUNT } limit;

typedef struct search {
    const planner_problem *problem;
    pool pool;
    int32_t *producer, *reader_count; /* For each tensor. */
    links next[2];                    /* By direction: a group's readers, and its producers. */
    candidate best, trial;

    /* Each file's working memory. */
    struct tensor_mark *marks;
    int64_t slices_scored;
    struct sweep_memory *sweep;
    struct order_memory *ordering;
} search;

/* A large problem gets fewer tries, to keep planning quick. */
static inline bool is_large(const planner_problem *p)
{
    return p->group_count > 2000;
}

static inline const planner_cost *cost_of(const planner_problem *p, int32_t group, uint32_t target)
{
    return &p->costs[(size_t)group * p->target_count + target];
}

static inline bool is_allowed(const planner_problem *p, int32_t group, uint32_t target)
{
    return cost_of(p, group, target)->ns >= 0;
}

static inline double price_of(prices price, const planner_cost *cost)
{
    return (double)cost->ns * (price.ns + price.energy * cost->power_mw) +
           (double)cost->memory_bytes * price.memory + cost->loss * price.loss;
}

/* These report a lack of memory through the search's pool. */
void candidate_create(search *s, candidate *out);
void score_prepare(search *s);
void order_prepare(search *s);
void sweep_prepare(search *s);

prices objective_prices(const planner_problem *p);
void candidate_copy(const search *s, candidate *to, const candidate *from);
void candidate_score(search *s, candidate *c);
/* By what share of the limit the score is above it; 0 if it holds. */
double score_excess(const planner_problem *p, const struct score *score, limit which);
bool score_is_better(const struct score *a, const struct score *b);
/* Scores `c`, and copies it to `best` if it is better, which the result tells. */
bool search_offer(search *s, candidate *c);

/* Sets the order to one that keeps each target's groups together. */
void order_by_target(search *s, candidate *c, direction way);
/* Sets the cheapest targets for the order. False if `banned` leaves a group with none. */
bool sweep_targets(search *s, candidate *c, prices price, target_set banned);
/* Improves `best`, given the best candidate that ignores the limits. */
MUST_CHECK deputy_status limits_meet(search *s, const candidate *unlimited);

#endif
