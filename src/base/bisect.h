/* Finds, by halving, the items that make a test fail. */
#ifndef DEPUTY_BASE_BISECT_H
#define DEPUTY_BASE_BISECT_H

#include "base/status.h"

/* Tests items [first, first + count). It fails only if the whole search must stop. */
typedef deputy_status bisect_test(void *user, uint32_t first, uint32_t count, bool *out_passed);

typedef struct bisection {
    uint32_t count;
    bisect_test *test;
    /* Is given a range that failed and has no smaller part that does: one item, or several that
     * fail only together. Setting `*stop` ends the search. */
    void (*found)(void *user, uint32_t first, uint32_t count, bool *stop);
    void *user;
} bisection;

/* Tests all the items, and then both halves of each range that fails. Ranges are found in order. */
MUST_CHECK deputy_status bisect_ranges(const bisection *b);

#endif
