#include "run/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

plan *plan_create(uint32_t group_count)
{
    plan *p = calloc(1, sizeof *p + group_count * (sizeof(plan_slice) + sizeof(int32_t) + 1));
    if (!p)
        return NULL;
    p->figures = NO_FIGURES;
    p->slices = (plan_slice *)(p + 1);
    p->order = (int32_t *)(p->slices + group_count);
    p->target = (uint8_t *)(p->order + group_count);
    return p;
}

plan *plan_copy(const plan *p)
{
    plan *copy = plan_create(p->group_count);
    if (!copy)
        return NULL;
    copy->group_count = p->group_count;
    copy->slice_count = p->slice_count;
    copy->figures = p->figures;
    memcpy(copy->slices, p->slices, p->slice_count * sizeof *p->slices);
    memcpy(copy->order, p->order, p->group_count * sizeof *p->order);
    memcpy(copy->target, p->target, p->group_count);
    return copy;
}

plan *plan_create_range(uint32_t group_count, uint32_t first, uint32_t end, int t)
{
    plan *p = plan_create(group_count);
    for (uint32_t g = 0; p && g < group_count; g++)
        plan_append(p, (int32_t)g, g >= first && g < end ? t : CPU, g == end);
    return p;
}

void plan_append(plan *p, int32_t g, int t, bool cut)
{
    if (cut || p->slice_count == 0 || p->slices[p->slice_count - 1].target != t)
        p->slices[p->slice_count++] =
            (plan_slice){.target = t, .first = p->group_count, .figures = NO_FIGURES};
    p->slices[p->slice_count - 1].count++;
    p->order[p->group_count++] = g;
    p->target[g] = (uint8_t)t;
}

double plan_time(const plan *p, const double *ns)
{
    double total = 0, stage = 0;
    for (uint32_t s = 0; s < p->slice_count; s++) {
        double own = ns ? ns[s] : p->slices[s].figures.ns;
        if (isnan(own))
            return NAN;
        total += p->slices[s].joins_stage ? 0 : stage;
        stage = p->slices[s].joins_stage ? fmax(stage, own) : own;
    }
    return total + stage;
}

bool plan_has_stages(const plan *p)
{
    for (uint32_t s = 0; s < p->slice_count; s++)
        if (p->slices[s].joins_stage)
            return true;
    return false;
}

static bool have_equal_stages(const plan *a, const plan *b)
{
    for (uint32_t s = 0; s < a->slice_count; s++)
        if (a->slices[s].joins_stage != b->slices[s].joins_stage)
            return false;
    return true;
}

bool plan_equal(const plan *a, const plan *b)
{
    return a->group_count == b->group_count && a->slice_count == b->slice_count &&
           have_equal_stages(a, b) && memcmp(a->target, b->target, a->group_count) == 0 &&
           (a->slice_count == 1 ||
            memcmp(a->order, b->order, a->group_count * sizeof *a->order) == 0);
}

bool plan_is_standby(const plan *p)
{
    return p->slice_count == 1 && p->slices[0].target == CPU;
}

bool plan_uses_backend(const plan *p, const target_table *table, int b)
{
    for (uint32_t s = 0; s < p->slice_count; s++)
        if (table->targets[p->slices[s].target].backend == b)
            return true;
    return false;
}

bool plan_can_run(const plan *p, const target_table *table)
{
    for (uint32_t s = 0; s < p->slice_count; s++)
        if (!(target_capabilities(table, p->slices[s].target)->features & DEPUTY_RUNS))
            return false;
    return true;
}
