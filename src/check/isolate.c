#include "check/isolate.h"

#include <stdlib.h>

/* The members that are known, with the items in [first, end), always fail. */
typedef struct narrowing {
    isolate_search *search;
    bool *chosen;
    uint32_t first, end;
    bool has_stopped;
} narrowing;

static deputy_status try_with(narrowing *n, uint32_t first, uint32_t end, bool *out_fails)
{
    const isolate_search *s = n->search;
    for (uint32_t i = 0; i < s->item_count; i++)
        n->chosen[i] = i >= first && i < end;
    for (uint32_t i = 0; i < s->member_count; i++)
        n->chosen[s->members[i]] = true;
    test_result result = TEST_NOT_RUN;
    TRY(s->test(s->user, n->chosen, &result));
    n->has_stopped = result == TEST_NOT_RUN;
    *out_fails = result == TEST_FAILED;
    return DEPUTY_OK;
}

static deputy_status find_first_member(narrowing *n)
{
    isolate_search *s = n->search;
    while (s->suspects_end - s->suspects_first > 1) {
        uint32_t middle = s->suspects_first + (s->suspects_end - s->suspects_first) / 2;
        bool fails = false;
        TRY(try_with(n, 0, middle, &fails));
        if (n->has_stopped)
            return DEPUTY_OK;
        *(fails ? &s->suspects_end : &s->suspects_first) = middle;
    }
    n->end = s->members[s->member_count++] = s->suspects_first;
    return DEPUTY_OK;
}

/* Items that fail together are mostly neighbours, so the steps back from the end start small. */
static deputy_status find_next_member(narrowing *n)
{
    uint32_t passing = n->end;
    for (uint32_t step = 1; passing - n->first > 1; step *= step < n->end ? 2 : 1) {
        uint32_t half = (passing - n->first) / 2;
        uint32_t start = passing - (step < half ? step : half);
        bool fails = false;
        TRY(try_with(n, start, n->end, &fails));
        if (n->has_stopped)
            return DEPUTY_OK;
        *(fails ? &n->first : &passing) = start;
    }
    n->search->members[n->search->member_count++] = n->first++;
    return DEPUTY_OK;
}

static deputy_status find_members(narrowing *n)
{
    isolate_search *s = n->search;
    TRY(find_first_member(n));
    while (!n->has_stopped) {
        s->is_whole = n->first == n->end;
        if (!s->is_whole)
            TRY(try_with(n, 0, 0, &s->is_whole));
        if (s->is_whole || n->has_stopped || s->member_count == s->most_members)
            break;
        TRY(find_next_member(n));
    }
    return DEPUTY_OK;
}

deputy_status isolate_run(isolate_search *search)
{
    search->member_count = search->suspects_first = 0;
    search->suspects_end = search->item_count;
    search->is_whole = false;
    if (!search->item_count)
        return DEPUTY_OK;
    narrowing n = {search, .chosen = calloc(search->item_count, sizeof(bool))};
    deputy_status status = n.chosen ? find_members(&n) : fail_memory();
    free(n.chosen);
    return status;
}
