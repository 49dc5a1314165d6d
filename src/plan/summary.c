#include "plan/summary.h"

#include <stdlib.h>

const char *const figure_source_names[] = {NULL, "measured", "estimated", "simulated"};
const char *const tensor_role_names[] = {"output", "choice", "feed"};
const char *const node_times_names[] = {NULL, "engine", "pieces", "shared_out", "estimate"};
const char *const notice_kind_names[] = {"accepts_nothing", "pin_refused", "dropped", "no_power",
                                         "uncalibrated"};

plan_summary *plan_summary_create(void)
{
    plan_summary *s = calloc(1, sizeof *s);
    return s ? plan_summary_retain(s) : NULL;
}

plan_summary *plan_summary_retain(plan_summary *s)
{
    s->references++;
    return s;
}

void plan_summary_release(plan_summary *s)
{
    if (!s || --s->references > 0)
        return;
    pool_free(&s->pool);
    free(s);
}
