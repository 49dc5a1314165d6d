#include "report/unused.h"

#include "plan/findings.h"

#include <string.h>

#define MOST_CAUSES 16

typedef struct cause {
    const option_summary *heaviest; /* What the backend made of its node with the most work. */
    double work, most_work;
} cause;

static bool is_target_of(const char *name, const backend_facts *b)
{
    size_t length = strlen(b->spec->name);
    return name && strncmp(name, b->spec->name, length) == 0 && strchr("/+", name[length]);
}

static bool has_a_node(const session_snapshot *s, const backend_facts *b)
{
    for (size_t r = 0; r < s->region_count; r++)
        for (uint32_t i = 0; s->regions[r]->plan && i < s->regions[r]->plan->slices_count; i++)
            if (is_target_of(s->regions[r]->plan->slices[i].target, b))
                return true;
    for (const listing *l = s->listings; l; l = l->next)
        for (uint32_t n = 0; n < l->node_count; n++)
            if (is_target_of(l->nodes[n].direct_target, b))
                return true;
    return false;
}

/* A later filter is the more telling, and passing them all is the most. */
static int progress_of(const option_summary *option)
{
    int rank = REJECTED_INACCURATE;
    while (rank > NOT_REJECTED && strcmp(rejection_codes[rank], option->code) != 0)
        rank--;
    return !option->filter ? REJECTED_INACCURATE + 1 : rank ? rank : REJECTED_RUN;
}

static void count_node(const node_summary *node, const backend_facts *b, cause *causes)
{
    const option_summary *best = NULL;
    for (uint32_t i = 0; i < node->targets_count; i++) {
        const option_summary *option = &node->targets[i];
        if (is_target_of(option->target, b) && (!best || progress_of(option) > progress_of(best)))
            best = option;
    }
    for (cause *c = causes; best && c < causes + MOST_CAUSES; c++) {
        if (c->heaviest && strcmp(c->heaviest->code, best->code) != 0)
            continue;
        double work = 1 + fmax(node->macs, 0);
        *c = (cause){work > c->most_work ? best : c->heaviest, c->work + work,
                     fmax(work, c->most_work)};
        return;
    }
}

/* What kept most of the model's work off the backend, or NULL if no plan tells of it. */
static const option_summary *find_main_cause(const session_snapshot *s, const backend_facts *b)
{
    cause causes[MOST_CAUSES] = {0};
    for (size_t r = 0; r < s->region_count; r++)
        for (uint32_t n = 0; s->regions[r]->plan && n < s->regions[r]->plan->nodes_count; n++)
            count_node(&s->regions[r]->plan->nodes[n], b, causes);
    const cause *most = causes;
    for (const cause *c = causes; c < causes + MOST_CAUSES; c++)
        most = c->work > most->work ? c : most;
    return most->heaviest;
}

static unused_backend explain_defeat(const session_snapshot *s, const backend_facts *b)
{
    if (s->options->pin_count && s->policy == POLICY_COVERAGE)
        return (unused_backend){"pinned", "a pin, or a backend listed before it, has its nodes",
                                "remove the pin, or list this backend first"};
    if (s->policy == POLICY_COVERAGE)
        return (unused_backend){"coverage", "a backend listed before it has its nodes",
                                "list this backend first"};
    const char *remedy = "--policy coverage gives it every node that it gets right";
    if (b->capabilities.timing == DEPUTY_TIMING_NONE)
        return (unused_backend){"untimed", "it is an emulator, without a device's speed", remedy};
    if (s->policy == POLICY_ENERGY)
        return (unused_backend){"less_energy", "no plan with it takes less energy", remedy};
    return (unused_backend){"faster",
                            "no plan with it is clearly faster within the pins and the limits, "
                            "once its hand-overs are paid for",
                            remedy};
}

static bool wants_integers(const option_summary *refusal, const backend_facts *b)
{
    bool computes_floats = false;
    for (uint32_t m = 0; m < b->capabilities.mode_count; m++)
        computes_floats |= b->capabilities.modes[m].precision != DEPUTY_PRECISION_INT8;
    uint64_t types = b->capabilities.types;
    computes_floats &= !types || types & UINT64_C(1) << DEPUTY_FLOAT32;
    return !computes_floats && strstr(refusal->text, "float");
}

static const char *find_remedy(const options *o, const option_summary *refusal,
                               const backend_facts *b)
{
    if (strcmp(refusal->code, "untuned") == 0)
        return "plan again, or with a larger --tune-seconds";
    if (strcmp(refusal->filter, "accuracy") == 0)
        return o->samples ? "--layer-errors shows where the error arises; if it does no harm, "
                            "raise --max-error, and bound the loss with --max-accuracy-drop"
                          : "judge it on real inputs, with --samples DIR";
    if (progress_of(refusal) >= REJECTED_COMPILE)
        return "`deputy conform` shows whether the backend works at all; after mending it, plan "
               "with --retune";
    if (!o->rewrites)
        return "--rewrites on offers it the model in other forms";
    if (!o->quantize && wants_integers(refusal, b))
        return "--quantize int8 with --samples DIR makes int8 of a float model";
    return "`deputy inspect` lists the ops that it takes, and `deputy backends` the others that "
           "are here";
}

static bool is_planned(const session_snapshot *s)
{
    bool has_plan = false;
    for (size_t r = 0; r < s->region_count; r++) {
        if (s->regions[r]->state == REGION_TUNING)
            return false;
        has_plan |= s->regions[r]->plan != NULL;
    }
    return has_plan && s->policy != POLICY_CPU;
}

bool unused_explain(const session_snapshot *s, int backend_number, unused_backend *out)
{
    const backend_facts *b = &s->targets.backends[backend_number];
    if (backend_number == CPU || !s->options->backends_named || !is_planned(s) || has_a_node(s, b))
        return false;
    if (b->status != DEPUTY_OK) {
        *out = (unused_backend){"unusable", b->problem, "`deputy backends` shows what works here"};
        return true;
    }
    const option_summary *why = find_main_cause(s, b);
    if (why && why->filter) {
        *out = (unused_backend){why->code, why->text, find_remedy(s->options, why, b)};
        return true;
    }
    /* An inspection asks for support, and prices nothing. */
    if (!why || (isnan(why->latency_ms) && b->capabilities.timing != DEPUTY_TIMING_NONE))
        return false;
    *out = explain_defeat(s, b);
    return true;
}

bool unused_voids_limits(const session_snapshot *s)
{
    for (int b = 1; b < (int)s->targets.backend_count; b++) {
        const backend_facts *facts = &s->targets.backends[b];
        unused_backend why;
        if (!unused_explain(s, b, &why))
            return false;
        if (facts->status == DEPUTY_OK && facts->capabilities.timing == DEPUTY_TIMING_MEASURED &&
            !find_main_cause(s, facts)->filter)
            return false;
    }
    return s->targets.backend_count > 1;
}
