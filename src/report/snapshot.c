#include "report/snapshot.h"

#include <stdlib.h>

region_snapshot *region_snapshot_create(const deputy_graph *view)
{
    region_snapshot *r = calloc(1, sizeof *r);
    if (!r || !(r->indexes = POOL_NEW(&r->pool, int32_t, view->node_count))) {
        free(r);
        return NULL;
    }
    r->references = 1;
    for (; r->node_count < view->node_count; r->node_count++)
        r->indexes[r->node_count] = view->nodes[r->node_count].index;
    return r;
}

region_snapshot *region_snapshot_retain(region_snapshot *r)
{
    if (r)
        r->references++;
    return r;
}

void region_snapshot_release(region_snapshot *r)
{
    if (!r || --r->references > 0)
        return;
    plan_summary_release(r->plan);
    pool_free(&r->pool);
    free(r);
}

void session_snapshot_clear(session_snapshot *s)
{
    for (size_t i = 0; i < s->region_count; i++)
        region_snapshot_release(s->regions[i]);
    free(s->regions);
    options_release(s->options);
}
