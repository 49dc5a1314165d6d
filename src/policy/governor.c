#include "policy/governor.h"

#include <assert.h>
#include <math.h>

#define STEP_UP (1200 * MILLISECOND)
#define STEP_DOWN (2 * SECOND)
/* These margins keep a plan from flapping at a limit. */
#define CLEARLY_COOLER_C 5
#define CLEARLY_LESS_HEADROOM 0.1
#define CLEARLY_FULLER_PERCENT 5

typedef enum band { OVER_LIMIT, NEAR_LIMIT, CLEARLY_COOLER, BAND_COUNT } band;

/* The next state, and how long the present one must have lasted. */
static const struct transition {
    heat_state to;
    int64_t after;
} transitions[HEAT_STATE_COUNT][BAND_COUNT] = {
    [HEAT_COOL] = {{HEAT_WARM, 0}, {HEAT_COOL, 0}, {HEAT_COOL, 0}},
    [HEAT_WARM] = {{HEAT_HOT, STEP_UP}, {HEAT_WARM, 0}, {HEAT_COOL, STEP_DOWN}},
    [HEAT_HOT] = {{HEAT_IDLED, STEP_UP}, {HEAT_HOT, 0}, {HEAT_WARM, STEP_DOWN}},
    [HEAT_IDLED] = {{HEAT_IDLED, 0}, {HEAT_IDLED, 0}, {HEAT_HOT, STEP_DOWN}},
};

void governor_observe_heat(heat *h, double celsius, double limit, int64_t now)
{
    assert(now >= h->entered && now >= h->cool_since);
    if (isnan(limit)) {
        *h = (heat){0};
        return;
    }
    band reading = celsius > limit                      ? OVER_LIMIT
                   : celsius > limit - CLEARLY_COOLER_C ? NEAR_LIMIT
                                                        : CLEARLY_COOLER;
    if (reading != CLEARLY_COOLER)
        h->cool_since = now;
    const struct transition *t = &transitions[h->state][reading];
    bool has_lasted = now - h->entered >= t->after &&
                      (reading != CLEARLY_COOLER || now - h->cool_since >= t->after);
    if (t->to != h->state && has_lasted) {
        h->state = t->to;
        h->entered = now;
    }
}

double governor_relief(heat_state state)
{
    return (double)state / HEAT_IDLED;
}

bool governor_observe_headroom(bool was_near, double headroom, double limit)
{
    /* A low limit has a smaller margin, or no reading could ever be under it. */
    double margin = was_near ? fmin(CLEARLY_LESS_HEADROOM, limit / 2) : 0;
    return limit > 0 && headroom >= limit - margin;
}

battery_state governor_observe_battery(battery_state before, double percent, bool is_charging,
                                       double low_percent)
{
    double threshold = low_percent + (before == BATTERY_LOW ? CLEARLY_FULLER_PERCENT : 0);
    return percent <= threshold && !is_charging ? BATTERY_LOW : BATTERY_ENOUGH;
}
