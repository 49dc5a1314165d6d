#include "tune/plan_codec.h"

#include "store/plan_entry.h"
#include "tune/plan_criteria.h"
#include "tune/released_plans.h"
#include "tune/summarize.h"

#include <stdlib.h>
#include <string.h>

#define NOWHERE NOT_IN_REGION
/* In place of the confidence bound that release 0.1.0 did not store. */
#define OLD_FLOOR_DOUBT 1.5

/* ---- Keys that hold wherever regions are cut ---- */

static hash tensor_key(hash h, const deputy_tensor *tensor)
{
    const deputy_quantization *q = &tensor->quantization;
    h = hash_int(hash_text(h, tensor->name), tensor->type);
    h = hash_bytes(h, tensor->shape.dims,
                   (size_t)(tensor->shape.rank > 0 ? tensor->shape.rank : 0) * sizeof(int64_t));
    h = hash_bytes(h, q->scales, q->count * sizeof *q->scales);
    h = hash_bytes(h, q->zero_points, q->count * sizeof *q->zero_points);
    return tensor->data ? hash_bytes(h, tensor->data, tensor->bytes) : h;
}

static hash node_key(const graph *g, const deputy_node *node)
{
    hash h = hash_text(hash_text(HASH_START, node->op), node->domain);
    for (const deputy_attribute *a = node->attributes;
         a != node->attributes + node->attribute_count; a++)
        h = hash_bytes(hash_text(h, a->name), a->values, attribute_bytes(a));
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        int32_t t = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        h = t == DEPUTY_NO_TENSOR ? h : tensor_key(h, &g->tensors[t]);
    }
    return h;
}

/* A node that belongs to no group, such as one that was folded into a constant, gets a zero key. */
static void make_keys(const grouping *gs, uint32_t node_count, pool *memory, stored_plan *out)
{
    const graph *g = gs->graph;
    out->node_keys = POOL_NEW(memory, hash, node_count);
    out->output_keys = POOL_NEW(memory, hash, g->view.output_count);
    if (memory->failed)
        return;
    out->node_keys_count = node_count;
    out->output_keys_count = g->view.output_count;
    for (uint32_t n = 0; n < g->view.node_count; n++)
        if (!gs->copied[n])
            out->node_keys[g->node_origin[n]] = node_key(g, &g->nodes[n]);
    for (uint32_t i = 0; i < g->view.output_count; i++)
        out->output_keys[i] = tensor_key(HASH_START, &g->tensors[g->outputs[i]]);
}

static uint32_t position_of(const hash *keys, uint32_t count, hash key)
{
    for (uint32_t i = 0; i < count && !hash_equal(key, HASH_START); i++)
        if (hash_equal(keys[i], key))
            return i;
    return NOWHERE;
}

/* ---- Encoding ---- */

static void encode_equivalents(const tuned_plan *tuned, const plan_slice *slice, pool *memory,
                               stored_slice *out)
{
    const equivalent_choices *chosen = tuned->table.targets[slice->target].equivalents;
    const int32_t *groups = tuned->plan->order + slice->first;
    const grouping *gs = tuned->grouping;
    size_t room = 0;
    for (uint32_t i = 0; i < slice->count; i++)
        room += gs->groups[groups[i]].node_count;
    out->equivalents = POOL_NEW(memory, stored_equivalent, room);
    for (uint32_t i = 0; out->equivalents && i < slice->count; i++) {
        const group *about = &gs->groups[groups[i]];
        for (const int32_t *n = about->nodes; n < about->nodes + about->node_count; n++) {
            char names[EQUIVALENT_NAMES_SIZE];
            if (*equivalents_format(equivalents_chosen(chosen, &gs->graph->nodes[*n]), names))
                out->equivalents[out->equivalents_count++] = (stored_equivalent){
                    (uint32_t)gs->graph->node_origin[*n], pool_text(memory, names)};
        }
    }
}

static stored_slice encode_slice(const tuned_plan *tuned, uint32_t s)
{
    const plan_slice *slice = &tuned->plan->slices[s];
    const target *on = &tuned->table.targets[slice->target];
    const backend_facts *facts = &tuned->table.backends[on->backend];
    return (stored_slice){
        .target = on->name,
        .device = facts->capabilities.device,
        .driver = facts->capabilities.version,
        .identity = facts->identity,
        .nodes = tuned->summary->slices[s].nodes,
        .nodes_count = tuned->summary->slices[s].nodes_count,
        .figures = slice->figures,
        .wall_ns = (double)slice->wall_ns,
        .starts_slowly = slice->starts_slowly,
        .joins_stage = slice->joins_stage,
    };
}

/* Targets may have other numbers where the plan is read, so a node that its own target has in float
 * is so on all of them. */
static const char *encode_calibration(const tuned_plan *tuned, pool *memory)
{
    if (!tuned->table.calibration)
        return NULL;
    const grouping *gs = tuned->grouping;
    calibration own = *tuned->table.calibration;
    own.stays_float = POOL_NEW(memory, uint32_t, gs->graph->view.tensor_count);
    for (uint32_t g = 0; own.stays_float && g < gs->count; g++) {
        const quantizer *q = tuned->table.targets[tuned->plan->target[g]].quantizer;
        for (uint32_t i = 0; q && i < gs->groups[g].output_count; i++) {
            int32_t t = gs->groups[g].outputs[i];
            own.stays_float[t] = q->stays_float[t] & q->bit ? UINT32_MAX : 0;
        }
    }
    return own.stays_float ? calibration_write(&own, memory) : NULL;
}

char *plan_codec_encode(const tuned_plan *tuned, bool for_bundle)
{
    pool memory = {0};
    uint32_t part_count = tuned->criteria ? tuned->criteria->list.count : 0;
    stored_plan stored = {
        .slices = POOL_NEW(&memory, stored_slice, tuned->plan->slice_count),
        .evidence = POOL_NEW(&memory, stored_evidence, part_count),
        .slices_count = tuned->plan->slice_count,
        .evidence_count = part_count,
        .figures = tuned->plan->figures,
        .standby_ns = tuned->standby_ns,
        .sizes = tuned->sizes,
        .wants_fixed_shapes = tuned->wants_fixed_shapes,
        .real_samples = tuned->real_samples,
        .provisional = tuned->provisional,
        .marginal = tuned->marginal,
        .hurried = tuned->hurried,
        .surveyed = tuned->surveyed,
        .summary = tuned->summary,
        .calibration = encode_calibration(tuned, &memory),
    };
    if (for_bundle)
        make_keys(tuned->grouping, tuned->summary->nodes_count, &memory, &stored);
    for (uint32_t s = 0; !memory.failed && s < stored.slices_count; s++) {
        stored.slices[s] = encode_slice(tuned, s);
        encode_equivalents(tuned, &tuned->plan->slices[s], &memory, &stored.slices[s]);
    }
    for (uint32_t k = 0; !memory.failed && k < part_count; k++) {
        const part_evidence *e = &tuned->criteria->tolerances[k].evidence;
        stored.evidence[k] =
            (stored_evidence){tuned->criteria->list.parts[k].output, e->floor.pooled,
                              e->floor.upper, e->floor.worst, e->usual_norm};
    }
    char *text = memory.failed ? NULL : plan_entry_write(&stored);
    pool_free(&memory);
    return text;
}

/* ---- Decoding ---- */

/* What stored plans say about this region. All of it is in the pool of the summary to be. */
typedef struct decoding {
    choices *choices;
    plan_summary *summary;
    struct place {
        const stored_slice *slice; /* Or NULL, if no plan names the node. */
        const node_summary *said;
        /* 1 + twice the slice's number, counted over all the plans. The even ranks between them are
         * for nodes that no plan names. */
        uint32_t rank;
        int target;
    } * places;                      /* For each of the region's nodes. */
    const accuracy_summary **judged; /* For each output, by the plan that computes it. */
    uint32_t slice_count;
    bool is_released;  /* Release 0.1 made the plan, and gave each region a whole budget. */
    stored_plan whole; /* Its evidence, figures and flags hold for the region. */
} decoding;

static deputy_status find_target(const target_table *table, const stored_slice *slice, int *out)
{
    const char *name = slice->target;
    *out = target_named(table, name);
    if (*out < 0 && strstr(name, "+int8") && !table->calibration)
        return fail(DEPUTY_UNSUPPORTED, "it quantises the model, and `quantize` is off");
    if (*out >= 0 && table->targets[*out].quantizer && !table->calibration->sample_count)
        return fail(DEPUTY_INVALID, "its ranges for int8 are not this model's");
    if (*out < 0)
        return fail(DEPUTY_UNAVAILABLE,
                    "it needs the target %s (%s), which `backends` does not give here", name,
                    slice->device);
    const backend_facts *facts = &table->backends[table->targets[*out].backend];
    if (target_is_on_cpu(table, *out) || hash_equal(slice->identity, facts->identity))
        return DEPUTY_OK;
    if (strcmp(slice->device, facts->capabilities.device) != 0)
        return fail(DEPUTY_UNSUPPORTED, "it was made for the device \"%s\", and %s is \"%s\"",
                    slice->device, name, facts->capabilities.device);
    if (strcmp(slice->driver, facts->capabilities.version) != 0)
        return fail(DEPUTY_UNSUPPORTED, "it was made for the driver \"%s\", and %s has \"%s\"",
                    slice->driver, name, facts->capabilities.version);
    return fail(DEPUTY_UNSUPPORTED, "it was made with another argument or other options for %s",
                name);
}

/* The target is given again what was compiled for it, without being asked. */
static deputy_status choose_equivalent(const decoding *d, int on, uint32_t position,
                                       const char *names)
{
    const graph *g = d->choices->problem->gs->graph;
    equivalent_choices *chosen = d->choices->problem->table->targets[on].equivalents;
    equivalent_set set = 0;
    if (!chosen)
        return fail(DEPUTY_UNSUPPORTED, "it rewrites nodes (%s), and `rewrites` is off", names);
    TRY(equivalents_parse(names, &set));
    for (uint32_t n = 0; n < g->view.node_count; n++)
        if ((uint32_t)g->node_origin[n] == position)
            equivalents_choose(chosen, &g->nodes[n], set);
    return DEPUTY_OK;
}

/* `positions` gives the place in this region of each of the plan's nodes; NULL if it is the same.
 */
static deputy_status place_nodes(decoding *d, const stored_plan *stored, const uint32_t *positions)
{
    for (const stored_slice *s = stored->slices; s < stored->slices + stored->slices_count; s++) {
        int on = CPU;
        TRY(find_target(d->choices->problem->table, s, &on));
        for (const uint32_t *n = s->nodes; n < s->nodes + s->nodes_count; n++) {
            if (*n >= stored->summary->nodes_count)
                return fail(DEPUTY_INVALID, "its nodes are not this model's");
            uint32_t position = positions ? positions[*n] : *n;
            if (position != NOWHERE)
                d->places[position] =
                    (struct place){s, &stored->summary->nodes[*n], 2 * d->slice_count + 1, on};
        }
        for (const stored_equivalent *e = s->equivalents;
             e != s->equivalents + s->equivalents_count; e++) {
            if (e->node >= stored->summary->nodes_count)
                return fail(DEPUTY_INVALID, "its nodes are not this model's");
            TRY(choose_equivalent(d, on, positions ? positions[e->node] : e->node, e->names));
        }
        d->slice_count++;
    }
    return DEPUTY_OK;
}

/* A group goes where its nodes were, or to cpu if they were apart. It runs with the latest of them,
 * and never before a group that it reads. */
static struct place place_group(const decoding *d, const struct place *earlier, uint32_t g)
{
    const grouping *gs = d->choices->problem->gs;
    const group *about = &gs->groups[g];
    struct place place = d->places[problem_leader(d->choices->problem, g)];
    for (uint32_t k = 1; k < about->own_count; k++) {
        const struct place *other = &d->places[gs->graph->node_origin[about->nodes[k]]];
        place.target = other->target == place.target ? place.target : CPU;
        place.rank = other->rank > place.rank ? other->rank : place.rank;
    }
    for (uint32_t i = 0; i < about->input_count; i++) {
        int32_t producer = gs->graph->producer[about->inputs[i]];
        int32_t source = producer == NO_NODE ? NO_GROUP : gs->group_of[producer];
        if (source != NO_GROUP && (uint32_t)source < g && earlier[source].rank > place.rank)
            place.rank = earlier[source].rank;
    }
    place.rank += !place.slice && place.rank % 2;
    if (about->varies && !target_is_on_cpu(d->choices->problem->table, place.target))
        place.target = CPU;
    return place;
}

/* Sets `*out_is_intact` to whether the plan has just the slices of `d->whole`. */
static deputy_status make_slices(const decoding *d, plan *p, bool *out_is_intact)
{
    uint32_t count = d->choices->problem->gs->count;
    struct place *places = calloc(count, sizeof *places);
    if (!places)
        return fail_memory();
    for (uint32_t g = 0; g < count; g++)
        places[g] = place_group(d, places, g);
    *out_is_intact = d->whole.slices_count == d->slice_count;
    for (uint32_t rank = 0; rank <= 2 * d->slice_count; rank++) {
        uint32_t first = p->group_count;
        for (uint32_t g = 0; g < count; g++) {
            if (places[g].rank != rank)
                continue;
            /* A backend's slice keeps its bounds, so that what was compiled for it still fits. */
            bool cuts = p->group_count == first && (*out_is_intact || places[g].target != CPU);
            plan_append(p, (int32_t)g, places[g].target, cuts);
            *out_is_intact =
                *out_is_intact && rank % 2 && places[g].slice == &d->whole.slices[rank / 2] &&
                strcmp(places[g].slice->target,
                       problem_target_name(d->choices->problem, places[g].target)) == 0;
        }
        *out_is_intact &= p->slice_count == (rank + 1) / 2;
    }
    free(places);
    return DEPUTY_OK;
}

static void adopt_figures(const decoding *d, plan *p)
{
    for (uint32_t s = 0; s < p->slice_count; s++) {
        const stored_slice *stored = &d->whole.slices[s];
        p->slices[s].figures = stored->figures;
        p->slices[s].wall_ns = (int64_t)fmin(fmax(stored->wall_ns, 0), 1e15);
        p->slices[s].starts_slowly = stored->starts_slowly;
        p->slices[s].joins_stage = stored->joins_stage;
    }
    p->figures = d->whole.figures;
    /* What the stored summary points to is in this one's pool already. */
    memcpy(d->summary, d->whole.summary, offsetof(plan_summary, pool));
}

/* The slices are new, so their figures are not known. What was said of each node still holds. */
static deputy_status summarize_again(const decoding *d, const plan *p)
{
    choices_update(d->choices);
    TRY(summarize_plan(d->choices, p, d->summary));
    for (uint32_t n = 0; n < d->summary->nodes_count; n++) {
        const node_summary *said = d->places[n].said;
        if (said && strcmp(said->target, d->summary->nodes[n].target) == 0)
            d->summary->nodes[n] = *said;
    }
    return DEPUTY_OK;
}

/* Release 0.1.0 stored budgets, which are ignored. Its summary has the floor of each whole output,
 * and that is used unless it is too high to be believed. */
static part_evidence evidence_in_summary(const accuracy_summary *judged, const output_part *p)
{
    for (uint32_t i = 0; judged && i < judged->outputs_count; i++) {
        double floor = judged->outputs[i].floor;
        if (strcmp(judged->outputs[i].name, p->tensor->name) == 0 && floor <= MOST_BUDGET)
            return (part_evidence){{floor, OLD_FLOOR_DOUBT * floor, NAN}, 0};
    }
    return (part_evidence){NO_NOISE_FLOOR, 0};
}

/* Evidence is used only if it lists the very parts that the outputs have now. */
static deputy_status make_criteria(const decoding *d, tuned_plan *out)
{
    const stored_plan *whole = &d->whole;
    tuning_problem problem = *d->choices->problem;
    if (d->is_released)
        problem.error_share = 1;
    TRY(plan_criteria(&problem, out->plan, NULL, 0, &out->criteria));
    const part_list *list = &out->criteria->list;
    bool fits = whole->evidence_count == list->count;
    for (uint32_t k = 0; fits && k < list->count; k++)
        fits = whole->evidence[k].output == list->parts[k].output;
    for (uint32_t k = 0; k < list->count; k++) {
        const stored_evidence *e = fits ? &whole->evidence[k] : NULL;
        part_evidence found =
            e ? (part_evidence){{e->floor, e->upper_floor, e->worst_floor}, e->usual_norm}
              : evidence_in_summary(d->judged[list->parts[k].output], &list->parts[k]);
        criteria_set_evidence(out->criteria, k, found);
        out->marginal |= !fits && found.floor.pooled > BLIND_FLOOR;
    }
    out->real_samples = fits ? whole->real_samples : 0;
    return DEPUTY_OK;
}

static deputy_status make_result(const decoding *d, tuned_plan *out)
{
    const stored_plan *whole = &d->whole;
    out->summary = plan_summary_retain(d->summary);
    out->plan = plan_create(d->choices->problem->gs->count);
    if (!out->plan)
        return fail_memory();
    out->standby_ns = whole->standby_ns;
    out->sizes = whole->sizes;
    out->wants_fixed_shapes = whole->wants_fixed_shapes;
    out->provisional = whole->provisional;
    out->marginal = whole->marginal;
    out->hurried = whole->hurried;
    out->surveyed = whole->surveyed;
    bool is_intact = false;
    TRY(make_slices(d, out->plan, &is_intact));
    TRY(make_criteria(d, out));
    if (!is_intact || !d->whole.slices || !d->whole.summary)
        return summarize_again(d, out->plan);
    adopt_figures(d, out->plan);
    return DEPUTY_OK;
}

static deputy_status begin(decoding *d, choices *ch)
{
    *d = (decoding){.choices = ch, .summary = plan_summary_create()};
    if (!d->summary)
        return fail_memory();
    pool *memory = &d->summary->pool;
    d->places = POOL_NEW(memory, struct place, ch->problem->region->view.node_count);
    d->judged =
        POOL_NEW(memory, const accuracy_summary *, ch->problem->gs->graph->view.output_count);
    return memory->failed ? fail_memory() : DEPUTY_OK;
}

static deputy_status end(decoding *d, deputy_status status, tuned_plan *out)
{
    if (status == DEPUTY_OK)
        status = make_result(d, out);
    if (status != DEPUTY_OK)
        tuned_plan_clear(out);
    plan_summary_release(d->summary);
    return status;
}

static deputy_status read_whole(decoding *d, const char *text, size_t bytes)
{
    const tuning_problem *problem = d->choices->problem;
    TRY(plan_entry_read(text, bytes, &d->summary->pool, &d->whole));
    if (d->whole.summary->nodes_count != problem->region->view.node_count ||
        d->whole.summary->slices_count != d->whole.slices_count)
        return fail(DEPUTY_INVALID, "its nodes are not this model's");
    for (uint32_t i = 0; i < problem->gs->graph->view.output_count; i++)
        d->judged[i] = d->whole.summary->region.accuracy;
    d->is_released = d->whole.evidence_count == 0;
    if (problem->table->calibration)
        calibration_read(problem->table->calibration, d->whole.calibration);
    return place_nodes(d, &d->whole, NULL);
}

deputy_status plan_codec_decode(choices *ch, const char *text, size_t bytes, tuned_plan *out)
{
    decoding d;
    deputy_status status = begin(&d, ch);
    return end(&d, status == DEPUTY_OK ? read_whole(&d, text, bytes) : status, out);
}

/* Takes in a plan if every one of its nodes is in this region. `is_computed` is for each output. */
static deputy_status join_part(decoding *d, const stored_plan *piece, bool *is_computed)
{
    stored_plan *whole = &d->whole;
    if (piece->node_keys_count != piece->summary->nodes_count)
        return DEPUTY_OK;
    uint32_t *positions = POOL_NEW(&d->summary->pool, uint32_t, piece->node_keys_count);
    if (!positions)
        return fail_memory();
    for (uint32_t n = 0; n < piece->node_keys_count; n++) {
        positions[n] = position_of(whole->node_keys, whole->node_keys_count, piece->node_keys[n]);
        if (positions[n] == NOWHERE && !hash_equal(piece->node_keys[n], HASH_START))
            return DEPUTY_OK;
    }
    for (uint32_t i = 0; i < whole->output_keys_count; i++) {
        uint32_t k =
            position_of(piece->output_keys, piece->output_keys_count, whole->output_keys[i]);
        if (k != NOWHERE)
            d->judged[i] = piece->summary->region.accuracy;
        is_computed[i] |= k != NOWHERE;
    }
    whole->standby_ns += piece->standby_ns;
    return place_nodes(d, piece, positions);
}

static deputy_status join_parts(decoding *d, const bundle *b)
{
    const tuning_problem *problem = d->choices->problem;
    pool *memory = &d->summary->pool;
    make_keys(problem->gs, problem->region->view.node_count, memory, &d->whole);
    bool *is_computed = POOL_NEW(memory, bool, d->whole.output_keys_count);
    if (memory->failed)
        return fail_memory();
    const void *text = NULL;
    size_t bytes = 0;
    for (uint32_t i = 0; bundle_get_nth(b, ENTRY_PLAN, i, &text, &bytes); i++) {
        stored_plan piece;
        TRY(plan_entry_read(text, bytes, memory, &piece));
        TRY(join_part(d, &piece, is_computed));
    }
    return memchr(is_computed, false, d->whole.output_keys_count)
               ? fail(DEPUTY_NOT_FOUND, "no plan computes one of the outputs")
               : DEPUTY_OK;
}

static bool position_is_listed(const released_plan *piece, int32_t node)
{
    for (uint32_t n = 0; n < piece->node_count; n++)
        if (piece->positions[n] == (uint32_t)node)
            return true;
    return false;
}

/* What release 0.1 left to the host is in none of its plans, and goes to cpu. */
static deputy_status join_released(decoding *d, const released_plan *list)
{
    const graph *region = d->choices->problem->region;
    d->is_released = true;
    for (; list; list = list->next) {
        stored_plan piece;
        TRY(plan_entry_read(list->text, list->bytes, &d->summary->pool, &piece));
        if (piece.summary->nodes_count != list->node_count)
            return fail(DEPUTY_INVALID, "its nodes are not this model's");
        for (uint32_t i = 0; i < region->view.output_count; i++)
            if (position_is_listed(list, region->producer[region->outputs[i]]))
                d->judged[i] = piece.summary->region.accuracy;
        d->whole.standby_ns += piece.standby_ns;
        TRY(place_nodes(d, &piece, list->positions));
    }
    return DEPUTY_OK;
}

deputy_status plan_codec_join(choices *ch, const bundle *b, tuned_plan *out)
{
    decoding d;
    deputy_status status = begin(&d, ch);
    const released_plan *released = ch->problem->released_plans;
    if (status == DEPUTY_OK)
        status = released ? join_released(&d, released) : join_parts(&d, b);
    return end(&d, status, out);
}
