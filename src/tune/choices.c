/* Which targets each group may use: what the findings leave, narrowed by the steering, then by a
 * pin, and then by the policy. */
#include "tune/tuning.h"

#include <string.h>

const pattern *pin_of(const tuning *t, uint32_t g)
{
    const options *o = t->env.options;
    const group *about = &t->gs->groups[g];
    const deputy_graph *view = &t->gs->graph->view;
    for (uint32_t p = o->pin_count; p-- > 0;) /* The last one to match wins. */
        for (uint32_t k = 0; k < about->own_count; k++)
            if (pattern_matches(&o->pins[p], view, &view->nodes[about->nodes[k]]))
                return &o->pins[p];
    return NULL;
}

/* A backend's name stands for all its modes, unless one of them has that very name. */
bool pin_names(const tuning *t, const pattern *pin, int target_number)
{
    int exact = target_named(t->table, pin->target);
    const backend_facts *facts = &t->table->backends[t->table->targets[target_number].backend];
    return exact >= 0 ? exact == target_number : strcmp(facts->spec->name, pin->target) == 0;
}

hash hash_pins(const tuning *t, hash h)
{
    for (uint32_t g = 0; t->env.options->pin_count && g < t->gs->count; g++) {
        const pattern *pin = pin_of(t, g);
        h = hash_text(h, pin ? pin->target : NULL);
    }
    return h;
}

const char *restraint_on(const tuning *t, uint32_t g, int target_number, const char **out_text)
{
    const steering *s = &t->request->steering;
    int b = t->table->targets[target_number].backend;
    if (b == CPU)
        return NULL;
    if (t->remembered & 1U << b) {
        *out_text =
            "it faulted at three starts in a row, and is left out until its version changes";
        return "dropped";
    }
    if (s->backends[b].dropped || t->result->to_retry & 1U << b) {
        *out_text = "it kept failing, and is left out for a while";
        return "dropped";
    }
    if (s->avoided && s->avoided[g] & 1U << b) {
        *out_text = "the slice that held this node kept failing there";
        return "run_failed";
    }
    /* The device keeps the front of the model, so that the plan needs only one more cut. */
    if (t->work_before[g + 1] > (1 - s->backends[b].relief) * t->work_before[t->gs->count]) {
        *out_text = "the governor is keeping work off it";
        return "governor";
    }
    return NULL;
}

static uint32_t first_backends_targets(const tuning *t, uint32_t usable)
{
    uint32_t chosen = 0;
    int first = CPU;
    for (uint32_t n = 1; n < t->table->count; n++) {
        if (!(usable & 1U << n) || (first != CPU && first != t->table->targets[n].backend))
            continue;
        first = t->table->targets[n].backend;
        chosen |= 1U << n;
    }
    return chosen ? chosen : 1U << CPU;
}

void update_choices(tuning *t)
{
    policy chosen_policy = t->request->steering.policy;
    for (uint32_t g = 0; g < t->gs->count; g++) {
        const pattern *pin = pin_of(t, g);
        uint32_t usable = 0;
        uint32_t timed = 0;
        uint32_t pinned = 0;
        for (int n = 0; n < (int)t->table->count; n++) {
            const char *text = NULL;
            if (!is_open_to(t, g, n) || restraint_on(t, g, n, &text))
                continue;
            usable |= 1U << n;
            timed |= timing_of(t, n) != DEPUTY_TIMING_NONE ? 1U << n : 0;
            pinned |= pin && pin_names(t, pin, n) ? 1U << n : 0;
        }
        t->compulsions[g] = pinned ? BY_PIN : chosen_policy == POLICY_COVERAGE ? BY_POLICY : FREE;
        t->choices[g] = pinned                             ? pinned
                        : chosen_policy == POLICY_COVERAGE ? first_backends_targets(t, usable)
                                                           : timed;
    }
}
