#include "tune/plan_criteria.h"

#include "run/recipes.h"

#include <stdlib.h>

/* A user who bears the loss of int8 bears as much from 16 bits, which may be the quicker. */
static arithmetic arithmetic_on(const tuning_problem *problem, uint32_t g, int n)
{
    if (target_form(&problem->table->targets[n], problem->gs, g))
        return ARITHMETIC_CALIBRATED;
    if (target_mode(problem->table, n)->precision == DEPUTY_PRECISION_FLOAT32)
        return ARITHMETIC_FLOAT32;
    return problem->table->calibration ? ARITHMETIC_CALIBRATED : ARITHMETIC_NARROW;
}

deputy_status plan_criteria(const tuning_problem *problem, const plan *p, const int32_t *tensors,
                            uint32_t count, criteria **out)
{
    const grouping *gs = problem->gs;
    arithmetic *of_targets = calloc(gs->graph->view.node_count + 1, sizeof *of_targets);
    *out = NULL;
    if (!of_targets)
        return fail_memory();
    for (uint32_t g = 0; p && g < gs->count; g++) {
        arithmetic own = arithmetic_on(problem, g, p->target[g]);
        for (const int32_t *n = gs->groups[g].nodes;
             n < gs->groups[g].nodes + gs->groups[g].node_count; n++)
            of_targets[*n] = own > of_targets[*n] ? own : of_targets[*n];
    }
    bool is_all_on_cpu = true, skips_rounding = false;
    for (uint32_t s = 0; p && s < p->slice_count; s++) {
        const target *t = &problem->table->targets[p->slices[s].target];
        is_all_on_cpu &= t->backend == CPU;
        skips_rounding |= recipes_skip_rounding(&t->recipe);
    }
    criteria_request request = {
        .graph = gs->graph,
        .tensors = tensors ? tensors : gs->graph->outputs,
        .tensor_count = tensors ? count : gs->graph->view.output_count,
        .of_targets = of_targets,
        .state_outputs = problem->state_outputs,
        .is_all_on_cpu = is_all_on_cpu,
        .terms = {.skips_rounding = skips_rounding,
                  .max_error = problem->options->max_error,
                  .min_cosine = problem->options->min_cosine,
                  .has_own_agreement = !isnan(problem->options->min_top1_agreement),
                  .share = problem->error_share > 0 ? problem->error_share : 1},
    };
    deputy_status status = criteria_create(&request, out);
    free(of_targets);
    return status;
}
