#include "session/recovery.h"

#include "report/limits.h"

#include <stdlib.h>

/* Nothing is ever held against the standby, so cpu's health is that of its recipes. */
static const char *name_of(const slot_table *t, int b)
{
    return b == CPU ? "cpu+rewrites" : t->targets.backends[b].spec->name;
}

steering recovery_steering_locked(const slot_table *t)
{
    const conditions *now = &t->conditions;
    steering result = {.policy = t->options->policy};
    bool saves_energy = now->battery == BATTERY_LOW || now->is_near_throttling;
    if (result.policy != POLICY_CPU) /* The kill switch always holds. */
        result.policy = now->heat[CPU] != HEAT_COOL ? POLICY_COVERAGE
                        : saves_energy              ? POLICY_ENERGY
                                                    : result.policy;
    result.backends[CPU].dropped = now->health[CPU].state == HEALTH_DROPPED;
    for (int b = 1; b < MAX_BACKENDS; b++)
        result.backends[b] = (restraint){.dropped = now->health[b].state == HEALTH_DROPPED,
                                         .slowdown = now->health[b].slowdown,
                                         .relief = governor_relief(now->heat[b])};
    return result;
}

void recovery_replan_locked(slot_table *t, uint32_t unfit)
{
    uint32_t dropped = 0;
    for (int b = 0; b < MAX_BACKENDS; b++)
        dropped |= t->conditions.health[b].state == HEALTH_DROPPED ? 1U << b : 0;
    for (slot_record *record = NULL; (record = slot_table_next_locked(t, record));) {
        if (!record->loaded && !limits_need_a_plan(t->options))
            continue;
        uint32_t used = loaded_plan_backends(record->tuned);
        if (used & unfit)
            slot_table_step_locked(t, record, used & dropped ? SLOT_FAULTED : SLOT_UNFIT);
        slot_table_step_locked(t, record, SLOT_REPLAN);
    }
}

void recovery_follow_settings(slot_table *t, settings *s)
{
    slot_table_lock(t);
    const options *old = t->options;
    t->options = settings_hold(s, NULL);
    if (t->options != old) {
        t->has_new_options = true;
        recovery_replan_locked(t, 0);
    }
    slot_table_unlock(t);
    options_release(old);
}

static void drop_backend(slot_table *t, int b, bool for_wrong_answers)
{
    int64_t pause = health_drop(&t->conditions.health[b], for_wrong_answers, clock_now());
    journal_event(t->journal, DEPUTY_LOG_WARNING, "dropped", name_of(t, b),
                  "it keeps failing, and is left out for %d s", (int)(pause / SECOND));
    slot_table_wake_watcher(t);
    recovery_replan_locked(t, 1U << b);
}

static int backend_of_slice(const tuned_plan *tuned, uint32_t slice)
{
    return tuned->table.targets[tuned->plan->slices[slice].target].backend;
}

/* To avoid a backend's only slice would be to drop the backend. */
static bool can_avoid(const tuned_plan *tuned, int slice, int b)
{
    uint32_t slices = 0;
    for (uint32_t i = 0; i < tuned->plan->slice_count; i++)
        slices += backend_of_slice(tuned, i) == b && tuned->plan->slices[i].target != CPU;
    return slice != NO_SLICE && tuned->plan->slices[slice].target != CPU && slices > 1;
}

/* With NO_SLICE, the whole region leaves the backend. */
static bool avoid_slice(slot_table *t, slot_record *record, int slice, int b)
{
    const plan *p = record->tuned->plan;
    avoidance *avoided = &record->avoided;
    if (!avoided->groups && !(avoided->groups = calloc(record->region->graph->view.node_count,
                                                       sizeof *avoided->groups)))
        return false;
    uint32_t first = slice == NO_SLICE ? 0 : p->slices[slice].first;
    uint32_t count = slice == NO_SLICE ? p->group_count : p->slices[slice].count;
    for (uint32_t i = first; i < first + count; i++)
        avoided->groups[p->order[i]] |= (backend_bits)(1U << b);
    int64_t pause = backoff_fail(&avoided->pauses);
    avoided->until = clock_now() + pause;
    int seconds = (int)(pause / SECOND);
    if (slice == NO_SLICE)
        journal_event(t->journal, DEPUTY_LOG_WARNING, "slice_dropped", name_of(t, b),
                      "one region's stored plan is wrong, so that region leaves it for %d s",
                      seconds);
    else
        journal_event(t->journal, DEPUTY_LOG_WARNING, "slice_dropped", name_of(t, b),
                      "slice %d keeps failing, and leaves it for %d s", slice, seconds);
    slot_table_wake_watcher(t);
    slot_table_step_locked(t, record, SLOT_REPLAN);
    return true;
}

/* With planning off, nothing can find the node that gave a wrong answer. The other regions' plans
 * are checked by themselves, so they keep the backend. */
static bool only_region_leaves(const slot_table *t, const slot_record *record, fault_kind kind)
{
    if (t->options->planning != PLANNING_OFF || kind == FAULT_FAILED)
        return false;
    for (const region_record *r = t->regions; r; r = r->next)
        if (r != record->region && r->references)
            return true;
    return false;
}

static void apply_remedy(slot_table *t, slot_record *record, const outcome *what, int b)
{
    ladder_means means = {.may_tune = t->options->planning != PLANNING_OFF,
                          .may_avoid = can_avoid(record->tuned, what->slice, b)};
    remedy chosen = ladder_climb(&record->ladders[b], what->fault, means);
    slot_table_step_locked(t, record, chosen == REMEDY_RECHECK ? SLOT_UNFIT : SLOT_FAULTED);
    /* A reset takes every slice with it, a worker that leaked is simply replaced, and a shortage is
     * the machine's. None of them is held against the backend at later starts. */
    bool is_its_own = chosen != REMEDY_RECHECK && what->status != DEPUTY_RESET &&
                      !status_is_shortage(what->status);
    if (is_its_own && t->conditions.faults[b] == NO_FAULT_YET)
        t->conditions.faults[b] = FAULT_TO_NOTE;
    if (only_region_leaves(t, record, what->fault) && avoid_slice(t, record, NO_SLICE, b))
        return;
    /* To replay a shortage would only take more of what is short. */
    if (chosen == REMEDY_RECHECK || (chosen == REMEDY_REPLAY && !status_is_shortage(what->status)))
        slot_table_step_locked(t, record, SLOT_REPLAY);
    else if (chosen == REMEDY_DROP ||
             (chosen == REMEDY_AVOID && !avoid_slice(t, record, what->slice, b)))
        drop_backend(t, b, what->fault != FAULT_FAILED);
}

static void slow_down(slot_table *t, int b, double factor)
{
    if (recovery_steering_locked(t).policy == POLICY_COVERAGE ||
        t->options->planning == PLANNING_OFF)
        return;
    health_slow_down(&t->conditions.health[b], factor, clock_now());
    slot_table_wake_watcher(t);
    recovery_replan_locked(t, 0);
}

void recovery_after_fault_locked(slot_table *t, slot_record *record, const outcome *what)
{
    int b = what->slice == NO_SLICE ? CPU : backend_of_slice(record->tuned, (uint32_t)what->slice);
    if (what->fault == FAULT_SLOW) {
        slow_down(t, b, what->slowdown);
        return;
    }
    if (t->options->isolation == ISOLATION_PROCESS && backend_lost_worker(what->status))
        journal_count(t->journal, COUNTER_WORKER_RESTARTS, 1);
    if (what->is_bystander) {
        slot_table_step_locked(t, record, SLOT_UNFIT);
        return;
    }
    bool is_known =
        what->slice != NO_SLICE && record->tuned->plan->slices[what->slice].target != CPU;
    uint32_t suspects = is_known ? 1U << b : loaded_plan_backends(record->tuned);
    for (int suspect = 0; suspect < MAX_BACKENDS; suspect++)
        if (suspects & 1U << suspect)
            apply_remedy(t, record, what, suspect);
}

void recovery_after_good_call_locked(slot_table *t, slot_record *record, bool was_checked)
{
    for (int b = 0; record->loaded->backends >> b; b++) {
        if (record->loaded->backends & 1U << b) {
            ladder_credit(&record->ladders[b], was_checked);
            health_credit(&t->conditions.health[b], was_checked);
        }
    }
    if (!record->avoided.groups)
        backoff_credit(&record->avoided.pauses);
}

void recovery_after_tuning_locked(slot_table *t, slot_record *record)
{
    const tuned_plan *tuned = record->tuned;
    for (int b = 0; b < (int)tuned->table.backend_count; b++) {
        if (tuned->cures)
            ladder_cured(&record->ladders[b]);
        if (tuned->to_retry & 1U << b && t->conditions.health[b].state != HEALTH_DROPPED)
            drop_backend(t, b, false);
    }
}

int64_t recovery_resume_locked(slot_table *t, int64_t now)
{
    int64_t next = NEVER;
    for (int b = 0; b < MAX_BACKENDS; b++) {
        if (health_resume(&t->conditions.health[b], now)) {
            journal_event(t->journal, DEPUTY_LOG_INFO, "retry", name_of(t, b), "it is tried again");
            recovery_replan_locked(t, 0);
        }
        next = clock_earlier(next, health_due(&t->conditions.health[b]));
    }
    for (slot_record *record = NULL; (record = slot_table_next_locked(t, record));) {
        avoidance *avoided = &record->avoided;
        if (avoided->groups && avoided->until <= now) {
            free(avoided->groups);
            avoided->groups = NULL;
            slot_table_step_locked(t, record, SLOT_REPLAN);
        }
        next = avoided->groups ? clock_earlier(next, avoided->until) : next;
    }
    return next;
}
