/* Delta debugging: given items that fail a test together, finds a few that are enough to fail it.
 */
#ifndef DEPUTY_CHECK_ISOLATE_H
#define DEPUTY_CHECK_ISOLATE_H

#include "base/status.h"

typedef enum test_result { TEST_PASSED, TEST_FAILED, TEST_NOT_RUN } test_result;

/* `chosen` has a flag for each item. TEST_NOT_RUN ends the search with what is known so far. */
typedef deputy_status isolate_test(void *user, const bool *chosen, test_result *out);

typedef struct isolate_search {
    /* The caller sets these. All the items are taken to fail, and no items to pass. */
    uint32_t item_count;
    isolate_test *test;
    void *user;
    uint32_t *members; /* Room for `most_members`, which is at least 1. */
    uint32_t most_members;

    /* The first member is the item with which the items up to it begin to fail. The others come
     * before that one, and are needed with it. */
    uint32_t member_count;
    bool is_whole; /* The members fail by themselves, and pass without any one of them. */
    /* The first member is among these items. They matter when no member was found. */
    uint32_t suspects_first, suspects_end;
} isolate_search;

/* Takes about log n tests for the first member, and for each other twice the log of its distance
 * from the first. */
MUST_CHECK deputy_status isolate_run(isolate_search *search);

#endif
