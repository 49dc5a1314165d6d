/* What a slice costs on the simulated chip, and how hot that makes it. */
#ifndef DEPUTY_SIM_ROOFLINE_H
#define DEPUTY_SIM_ROOFLINE_H

#include "profile.h"

/* As the table's `estimate`. */
deputy_status roofline_estimate(const deputy_core *core, const profile *p,
                                const deputy_slice *slice, deputy_cost *out_slice,
                                deputy_cost *out_nodes);

typedef struct heat {
    double temperature_c;
    int64_t as_of; /* By clock_now_ns. */
} heat;

/* Lets the device idle until `now`. */
void heat_rest(heat *h, const thermal_model *model, int64_t now);
void heat_work(heat *h, const thermal_model *model, double ns, double power_mw);
/* How many times longer a run takes at this temperature. */
double heat_slowdown(const heat *h, const thermal_model *model);

/* A time or a size, kept low enough to be summed. */
static inline int64_t bounded(double value)
{
    return (int64_t)(value < 1e15 ? value + 0.5 : 1e15);
}

#endif
