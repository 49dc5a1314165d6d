#include "os/thermal.h"

#include "os/platform.h"

#include <math.h>

#define MOST_HEADROOM 10

static _Atomic double pushed = NAN;

double thermal_headroom(void)
{
    double headroom = pushed;
    return isnan(headroom) ? platform_thermal_headroom() : headroom;
}

deputy_status thermal_push_headroom(double headroom)
{
    if (headroom < 0 || headroom > MOST_HEADROOM)
        return fail(DEPUTY_INVALID,
                    "thermal headroom is from 0 to %d, with severe throttling at 1, and not %g",
                    MOST_HEADROOM, headroom);
    pushed = headroom;
    return DEPUTY_OK;
}
