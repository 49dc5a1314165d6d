/* Many engines compile in their first run, so compiling includes one run on zeros. */
#ifndef DEPUTY_PRIVATE_WARM_UP_H
#define DEPUTY_PRIVATE_WARM_UP_H

#include <deputy/backend.h>

/* What that run's status means for the compilation. A slice may rightly refuse zeros for a plain
 * integer, which could be a divisor or a shape. */
static inline deputy_status warm_up_result(const deputy_core *core, const deputy_graph *graph,
                                           deputy_status status)
{
    for (uint32_t i = 0; i < graph->input_count; i++) {
        deputy_type type = graph->tensors[graph->inputs[i]].type;
        if ((type == DEPUTY_INT32 || type == DEPUTY_INT64) &&
            (status == DEPUTY_FAILED || status == DEPUTY_INVALID))
            return DEPUTY_OK;
    }
    return status == DEPUTY_OK ? status
                               : core->fail(status, "in its first run: %s", core->message());
}

#endif
