#include "tune/sensitivity.h"

#include "base/text.h"
#include "tune/support.h"

#include <stdlib.h>

#define RANKING_NS (4 * SECOND) /* Layers are tried together if it would take longer. */
#define LEAST_RANKS 8
#define EXPLAINED 0.6 /* Of a target's error, the share that cpu must show as well. */
#define AIM 0.85      /* Of the budget. A plan that only just passes fails on the next inputs. */

/* Runs the plan's int8 groups on cpu, as one target has them. */
typedef struct probe {
    accuracy accuracy;
    const plan *plan;
    int target;
    uint32_t *stays_float; /* For each tensor, as in a calibration. */
} probe;

static const grouping *grouping_of(const probe *pr)
{
    return pr->accuracy.problem->gs;
}

static bool is_in_int8(const tuning_problem *problem, const plan *p, int n, uint32_t g)
{
    return p->target[g] == n && target_form(&problem->table->targets[n], problem->gs, g);
}

/* The target with most of the plan's work in int8, apart from a set of them; or NO_TARGET. */
static int find_target(const tuning_problem *problem, const plan *p, uint32_t cleared)
{
    double work[MAX_TARGETS] = {0};
    int most = CPU;
    for (uint32_t g = 0; g < p->group_count; g++) {
        int n = p->target[g];
        if (!(cleared & 1U << n) && is_in_int8(problem, p, n, g))
            work[n] += problem_nominal_ns(problem, g);
        most = work[n] > work[most] ? n : most;
    }
    return most == CPU ? NO_TARGET : most;
}

static deputy_status open_probe(const accuracy *acc, const plan *p, probe *out)
{
    *out = (probe){{acc->problem, acc->trials, acc->findings, acc->reference,
                    .is_for_speed = acc->is_for_speed, .strictness = acc->strictness},
                   p,
                   find_target(acc->problem, p, 0),
                   calloc(acc->problem->gs->graph->view.tensor_count, sizeof(uint32_t))};
    return out->stays_float ? DEPUTY_OK : fail_memory();
}

static void close_probe(probe *pr)
{
    accuracy_destroy(&pr->accuracy);
    free(pr->stays_float);
}

/* The score with only the ranks in [first, end) in int8. Without `rank_of`, all groups are. */
static deputy_status try_ranks(probe *pr, const uint32_t *rank_of, uint32_t first, uint32_t end,
                               const sample_subset *which, assessment *out)
{
    const tuning_problem *problem = pr->accuracy.problem;
    const grouping *gs = problem->gs;
    for (uint32_t g = 0; g < gs->count; g++) {
        bool is_tried = is_in_int8(problem, pr->plan, pr->target, g) &&
                        (!rank_of || (rank_of[g] >= first && rank_of[g] < end));
        for (uint32_t i = 0; i < gs->groups[g].output_count; i++)
            pr->stays_float[gs->groups[g].outputs[i]] = is_tried ? 0 : UINT32_MAX;
    }
    target like = problem->table->targets[pr->target];
    quantizer q = *like.quantizer;
    q.stays_float = pr->stays_float;
    like.quantizer = &q;
    return accuracy_probe(&pr->accuracy, pr->plan, &like, which, out);
}

/* ---- Ranking ---- */

typedef struct layer {
    uint32_t number;
    double work, harm;
} layer;

static int by_harm_for_work(const void *a, const void *b)
{
    const layer *x = a, *y = b;
    double more = y->harm / y->work - x->harm / x->work;
    return more > 0 ? 1 : more < 0 ? -1 : (int)x->number - (int)y->number;
}

static bool starts_layer(const probe *pr, uint32_t g)
{
    const grouping *gs = grouping_of(pr);
    int8_role role = quantizer_role(gs->graph, group_node(gs, g));
    return (role == INT8_WEIGHTED || role == INT8_MIXES) &&
           is_in_int8(pr->accuracy.problem, pr->plan, pr->target, g);
}

/* A layer is a weighted op with all that follows it, up to the next. Gives how many there are. */
static uint32_t number_layers(const probe *pr, uint32_t most, uint32_t *out)
{
    uint32_t count = 0, groups = grouping_of(pr)->count;
    for (uint32_t g = 0; g < groups; g++) {
        count += starts_layer(pr, g);
        out[g] = count ? count - 1 : 0;
    }
    if (count <= most)
        return count ? count : 1;
    for (uint32_t g = 0; g < groups; g++)
        out[g] = (uint32_t)((uint64_t)out[g] * most / count);
    return most ? most : 1;
}

static deputy_status rank_layers(sensitivity *s, probe *pr, const sample_subset *telling,
                                 int64_t probe_ns)
{
    const tuning_problem *problem = pr->accuracy.problem;
    uint32_t groups = problem->gs->count;
    double affordable =
        trials_are_late(pr->accuracy.trials) ? 0 : RANKING_NS / fmax((double)probe_ns, 1);
    uint32_t *numbers = POOL_NEW(&s->pool, uint32_t, groups);
    uint32_t *rank_of_number = POOL_NEW(&s->pool, uint32_t, groups);
    layer *layers = POOL_NEW(&s->pool, layer, groups);
    if (s->pool.failed)
        return fail_memory();
    uint32_t count =
        number_layers(pr, (uint32_t)fmin(fmax(affordable, LEAST_RANKS), groups), numbers);
    for (uint32_t i = 0; i < count; i++) {
        trials_progress(pr->accuracy.trials, "trying layer %u of %u alone in int8", i + 1, count);
        assessment alone;
        TRY(try_ranks(pr, numbers, i, i + 1, telling, &alone));
        layers[i] = (layer){i, 1, pow(fmin(alone.score, 1e6), 2)};
    }
    for (uint32_t g = 0; g < groups; g++)
        layers[numbers[g]].work += problem_nominal_ns(problem, g);
    qsort(layers, count, sizeof *layers, by_harm_for_work);
    for (uint32_t i = 0; i < count; i++)
        rank_of_number[layers[i].number] = i;
    for (uint32_t g = 0; g < groups; g++)
        numbers[g] = rank_of_number[numbers[g]];
    *s = (sensitivity){pr->target, numbers, count, s->pool};
    return DEPUTY_OK;
}

/* ---- Keeping ---- */

/* The fewest ranks that bring the score within the aim, of which one is not in float already. */
static deputy_status count_ranks_to_keep(const sensitivity *s, probe *pr, double aim, uint32_t *out)
{
    uint32_t too_few = s->rank_count - 1;
    for (uint32_t g = 0; g < pr->plan->group_count; g++)
        if (is_in_int8(pr->accuracy.problem, pr->plan, pr->target, g) && s->rank_of[g] < too_few)
            too_few = s->rank_of[g];
    trials_progress(pr->accuracy.trials, "choosing the layers that stay in float");
    for (*out = s->rank_count; too_few + 1 < *out;) {
        uint32_t kept = too_few + (*out - too_few + 2) / 3; /* A few are usually enough. */
        assessment rest;
        TRY(try_ranks(pr, s->rank_of, kept, s->rank_count, NULL, &rest));
        *(rest.score <= aim ? out : &too_few) = kept;
    }
    return DEPUTY_OK;
}

static void keep_group(const tuning_problem *problem, uint32_t g, int target_number)
{
    const quantizer *q = problem->table->targets[target_number].quantizer;
    const group *about = &problem->gs->groups[g];
    for (uint32_t i = 0; q && i < about->output_count; i++)
        problem->table->calibration->stays_float[about->outputs[i]] |= q->bit;
}

static deputy_status keep_ranks(const sensitivity *s, const probe *pr, findings *f, uint32_t ranks,
                                const assessment *failed)
{
    const tuning_problem *problem = pr->accuracy.problem;
    const grouping *gs = problem->gs;
    const target *on = &problem->table->targets[pr->target];
    bool is_hopeless = ranks == s->rank_count;
    uint32_t count = 0;
    for (uint32_t g = 0; g < gs->count; g++) {
        count += s->rank_of[g] < ranks && is_in_int8(problem, pr->plan, pr->target, g);
        if (s->rank_of[g] < ranks)
            keep_group(problem, g, pr->target);
    }
    f->cures++;
    journal_event(problem->journal, DEPUTY_LOG_INFO, "inaccurate", on->name,
                  "in int8, %s; %u more node%s in float", failed->fault.text, count,
                  count == 1 ? " stays" : "s stay");
    if (!is_hopeless && on->backend != CPU)
        TRY(support_ask(pr->accuracy.trials, f, pr->target));
    char text[600];
    text_format(text, sizeof text, "it %s stay in float, since in int8 %s",
                is_hopeless ? "and all the others must" : "is among the nodes that must",
                failed->fault.text);
    for (uint32_t g = 0; g < gs->count; g++) {
        bool leaves = s->rank_of[g] < ranks && pr->plan->target[g] == pr->target &&
                      !findings_allow(f, g, pr->target);
        if (is_hopeless || leaves)
            findings_reject(f, g, pr->target, REJECTED_INACCURATE, text);
        /* It would gain nothing by leaving for cpu's int8. */
        for (int n = 1;
             leaves && !is_hopeless && n < pr->target && target_is_on_cpu(problem->table, n); n++)
            keep_group(problem, g, n);
    }
    return DEPUTY_OK;
}

static bool shows_it_too(const assessment *on_cpu, const assessment *judged)
{
    return on_cpu->fault.rejection == NOT_REJECTED ? on_cpu->score >= EXPLAINED * judged->score
                                                   : on_cpu->fault.rejection == REJECTED_INACCURATE;
}

static deputy_status keep_floats(sensitivity *s, probe *pr, findings *f, const assessment *failed,
                                 bool *out_has_kept)
{
    assessment whole;
    int64_t start = trials_now(pr->accuracy.trials);
    TRY(try_ranks(pr, NULL, 0, 0, NULL, &whole));
    *out_has_kept = shows_it_too(&whole, failed);
    if (!*out_has_kept)
        return DEPUTY_OK;
    if (!s->rank_of || s->target != pr->target)
        TRY(rank_layers(s, pr, whole.telling.count > 1 ? &whole.telling : NULL,
                        trials_now(pr->accuracy.trials) - start));
    uint32_t ranks = 0;
    double aim = AIM * fmin(fmax(whole.score / failed->score, EXPLAINED), 1);
    TRY(count_ranks_to_keep(s, pr, aim, &ranks));
    return keep_ranks(s, pr, f, ranks, failed);
}

deputy_status sensitivity_keep_floats(sensitivity *s, accuracy *acc, findings *f, const plan *p,
                                      const assessment *failed, bool *out_has_kept)
{
    probe pr;
    *out_has_kept = false;
    deputy_status status = open_probe(acc, p, &pr);
    for (uint32_t cleared = 0; status == DEPUTY_OK && pr.target != NO_TARGET && !*out_has_kept;
         pr.target = find_target(acc->problem, p, cleared |= 1U << pr.target))
        status = keep_floats(s, &pr, f, failed, out_has_kept);
    close_probe(&pr);
    return status;
}

deputy_status sensitivity_explains(const accuracy *acc, const plan *p, const assessment *judged,
                                   bool *out)
{
    probe pr;
    assessment on_cpu = *judged;
    deputy_status status = open_probe(acc, p, &pr);
    if (status == DEPUTY_OK && pr.target != NO_TARGET &&
        !target_is_on_cpu(acc->problem->table, pr.target))
        status = try_ranks(&pr, NULL, 0, 0, NULL, &on_cpu);
    *out = pr.target != NO_TARGET && shows_it_too(&on_cpu, judged);
    close_probe(&pr);
    return status;
}
