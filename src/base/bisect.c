#include "base/bisect.h"

static deputy_status search(const bisection *b, uint32_t first, uint32_t count, bool *out_passed,
                            bool *stop)
{
    TRY(b->test(b->user, first, count, out_passed));
    if (*out_passed)
        return DEPUTY_OK;
    bool front_passed = true;
    bool back_passed = true;
    if (count > 1)
        TRY(search(b, first, count / 2, &front_passed, stop));
    if (count > 1 && !*stop)
        TRY(search(b, first + count / 2, count - count / 2, &back_passed, stop));
    if (front_passed && back_passed)
        b->found(b->user, first, count, stop);
    return DEPUTY_OK;
}

deputy_status bisect_ranges(const bisection *b)
{
    bool passed = true;
    bool stop = false;
    return b->count ? search(b, 0, b->count, &passed, &stop) : DEPUTY_OK;
}

deputy_status bisect_front(uint32_t count, bisect_test *test, void *user, uint32_t *out_length)
{
    uint32_t passing = 0;
    *out_length = count;
    while (*out_length - passing > 1) {
        uint32_t middle = passing + (*out_length - passing) / 2;
        bool passed = false;
        TRY(test(user, 0, middle, &passed));
        *(passed ? &passing : out_length) = middle;
    }
    return DEPUTY_OK;
}
