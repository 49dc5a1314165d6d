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
