#include "tune/choices.h"

#include "graph/range.h"
#include "graph/weights.h"

#include <string.h>

/* Whether a backend that did not open may do so later. A missing library stays missing. */
static bool may_open_later(deputy_status status)
{
    return status != DEPUTY_OK && status != DEPUTY_INVALID && status != DEPUTY_UNAVAILABLE &&
           status != DEPUTY_UNSUPPORTED && status != DEPUTY_NOT_FOUND;
}

deputy_status choices_init(choices *ch, const tuning_problem *problem, findings *f,
                           const steering *steer)
{
    uint32_t count = problem->gs->count;
    *ch = (choices){problem, f, steer, .is_steered = steer->avoided != NULL};
    for (const restraint *r = steer->backends; r < steer->backends + MAX_BACKENDS; r++)
        ch->is_steered |= r->dropped || r->slowdown > 0 || r->relief > 0;
    for (uint32_t b = 1; b < problem->table->backend_count; b++)
        ch->to_retry |= may_open_later(problem->table->backends[b].status) ? 1U << b : 0;
    ch->allowed = POOL_NEW(&ch->pool, uint32_t, count);
    ch->compulsions = POOL_NEW(&ch->pool, compulsion, count);
    ch->work_before = POOL_NEW(&ch->pool, double, count + 1);
    if (ch->pool.failed)
        return fail_memory();
    for (uint32_t g = 0; g < count; g++)
        ch->work_before[g + 1] = ch->work_before[g] + problem_nominal_ns(problem, g);
    return DEPUTY_OK;
}

void choices_destroy(choices *ch)
{
    pool_free(&ch->pool);
}

const pattern *choices_pin(const choices *ch, uint32_t g)
{
    const options *o = ch->problem->options;
    const group *about = &ch->problem->gs->groups[g];
    const deputy_graph *view = &ch->problem->gs->graph->view;
    for (uint32_t p = o->pin_count; p-- > 0;) /* The last one to match wins. */
        for (uint32_t k = 0; k < about->own_count; k++)
            if (pattern_matches(&o->pins[p], view, &view->nodes[about->nodes[k]]))
                return &o->pins[p];
    return NULL;
}

/* A backend's name stands for all its modes, unless one of them has that very name. A
 * device's name also stands for its quantised target, which may be the only one that it has. */
bool choices_pin_names(const choices *ch, const pattern *pin, int target_number)
{
    int exact = target_named(ch->problem->table, pin->target);
    const backend_facts *facts =
        &ch->problem->table->backends[ch->problem->table->targets[target_number].backend];
    const target *t = &ch->problem->table->targets[target_number];
    if (t->quantizer && t->backend != CPU && t->plain == exact)
        return true;
    return exact >= 0 ? exact == target_number : strcmp(facts->spec->name, pin->target) == 0;
}

bool choices_is_long_shot(const choices *ch, int target_number)
{
    const options *o = ch->problem->options;
    const target_table *table = ch->problem->table;
    bool is_named = o->backends_named;
    for (uint32_t p = 0; p < o->pin_count; p++)
        is_named |= choices_pin_names(ch, &o->pins[p], target_number);
    return !is_named && table->targets[target_number].translates &&
           target_capabilities(table, target_number)->device_kind == DEPUTY_DEVICE_CPU;
}

const char *choices_passes_over(const choices *ch, int target_number)
{
    const graph *g = ch->problem->gs->graph;
    if (!choices_is_long_shot(ch, target_number))
        return NULL;
    if (ch->findings->columns[target_number].lost_at_once)
        return "with all the nodes that it takes, the model was no faster than on cpu";
    if (ch->steering->policy == POLICY_COVERAGE)
        return "policy=coverage uses a second CPU engine only if `backends` names it";
    if (graph_is_range(g))
        return "these shapes would need padding, so it is tried only if `backends` names it";
    if (graph_weight_bytes(&g->view) >= HEAVY_WEIGHTS_BYTES)
        return "translation would copy large weights, so it is tried only if `backends` names it";
    return NULL;
}

void choices_leave_out(choices *ch, int backend_number, const char *cause)
{
    ch->causes[backend_number] = pool_format(&ch->pool, "it is left out for a while: %s", cause);
    ch->to_retry |= 1U << backend_number;
    ch->is_steered = true;
}

bool choices_is_left_out(const choices *ch, int target_number)
{
    return target_number != CPU &&
           (ch->to_retry & 1U << ch->problem->table->targets[target_number].backend ||
            choices_passes_over(ch, target_number));
}

double choices_slowdown(const choices *ch, int target_number)
{
    return fmax(ch->steering->backends[ch->problem->table->targets[target_number].backend].slowdown,
                1);
}

const char *choices_restraint(const choices *ch, uint32_t g, int target_number,
                              const char **out_text)
{
    const steering *s = ch->steering;
    int b = ch->problem->table->targets[target_number].backend;
    if (target_number == CPU)
        return NULL;
    if (ch->banned & 1U << b) {
        *out_text =
            "it faulted at three starts in a row, and is left out until its version changes";
        return "dropped";
    }
    if (s->backends[b].dropped || ch->to_retry & 1U << b) {
        *out_text = ch->causes[b] ? ch->causes[b] : "it kept failing, and is left out for a while";
        return "dropped";
    }
    if (s->avoided && s->avoided[g] & 1U << b) {
        *out_text = "the slice that held this node kept failing there";
        return "run_failed";
    }
    /* The device keeps the front of the model, so that the plan needs only one more cut. */
    if (ch->work_before[g + 1] >
        (1 - s->backends[b].relief) * ch->work_before[ch->problem->gs->count]) {
        *out_text = "the governor is keeping work off it";
        return "governor";
    }
    return NULL;
}

static uint32_t first_backends_targets(const choices *ch, uint32_t usable)
{
    uint32_t of_backend[MAX_BACKENDS] = {0};
    for (uint32_t n = 0; n < ch->problem->table->count; n++)
        of_backend[ch->problem->table->targets[n].backend] |= usable & 1U << n;
    for (int b = 1; b < MAX_BACKENDS; b++)
        if (of_backend[b])
            return of_backend[b];
    return of_backend[CPU];
}

/* A backend is given a group alike with a recipe that does not change it and without, so what it
 * has done wrong on one of those targets need not be found again on the other. */
static void share_rejections(const choices *ch, uint32_t g)
{
    const target_table *table = ch->problem->table;
    for (int n = 1; n < (int)table->count; n++) {
        const target *t = &table->targets[n];
        if (!t->is_rewritten || t->backend == CPU || t->changes[g])
            continue;
        cell *with = findings_cell(ch->findings, g, n);
        cell *without = findings_cell(ch->findings, g, t->plain);
        const cell *found = with->rejection ? with : without;
        cell *other = with->rejection ? without : with;
        if (other->rejection || found->rejection < REJECTED_COMPILE)
            continue;
        other->rejection = found->rejection;
        other->text = found->text;
        other->evidence = found->evidence;
    }
}

/* Where no time can tell them apart, a user who has asked for int8 gets it. */
static uint32_t prefer_int8(const choices *ch, uint32_t allowed)
{
    const target_table *table = ch->problem->table;
    for (int n = 1; n < (int)table->count; n++)
        if (table->targets[n].quantizer && allowed & 1U << n &&
            problem_timing(ch->problem, n) == DEPUTY_TIMING_NONE)
            allowed &= ~(1U << table->targets[n].plain);
    return allowed;
}

void choices_update(choices *ch)
{
    policy chosen_policy = ch->steering->policy;
    uint32_t passed_over = 0;
    for (int n = 0; n < (int)ch->problem->table->count; n++)
        passed_over |= choices_passes_over(ch, n) ? 1U << n : 0;
    for (uint32_t g = 0; g < ch->problem->gs->count; g++) {
        share_rejections(ch, g);
        const pattern *pin = choices_pin(ch, g);
        uint32_t usable = 0;
        uint32_t timed = 0;
        uint32_t pinned = 0;
        for (int n = 0; n < (int)ch->problem->table->count; n++) {
            const char *text = NULL;
            if (!findings_allow(ch->findings, g, n) || passed_over & 1U << n ||
                choices_restraint(ch, g, n, &text))
                continue;
            usable |= 1U << n;
            timed |= problem_timing(ch->problem, n) != DEPUTY_TIMING_NONE ? 1U << n : 0;
            pinned |= pin && choices_pin_names(ch, pin, n) ? 1U << n : 0;
        }
        ch->compulsions[g] = pinned ? BY_PIN : chosen_policy == POLICY_COVERAGE ? BY_POLICY : FREE;
        ch->allowed[g] = pinned                             ? pinned
                         : chosen_policy == POLICY_COVERAGE ? first_backends_targets(ch, usable)
                                                            : timed;
        ch->allowed[g] = prefer_int8(ch, ch->allowed[g]);
    }
}
