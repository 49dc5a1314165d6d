#include "session/records.h"

#include "base/text.h"
#include "format/op_info.h"
#include "format/tflite/loop.h"
#include "report/limits.h"

#include <stdlib.h>
#include <string.h>

#define NODE_OVERHEAD 1000 /* So that a region of small or open shapes still gets a share. */
#define MOST_KEPT_PROBE_BYTES (8 << 20) /* They let a later race try the same sizes. */

static region_size size_of(const deputy_graph *view)
{
    region_size size = {0};
    for (uint32_t n = 0; n < view->node_count; n++) {
        const deputy_node *node = &view->nodes[n];
        double bytes = NODE_OVERHEAD + (double)node_weight_bytes(view, node);
        size.bytes += bytes;
        size.work += bytes + (tflite_is_loop(node) ? tflite_loop_guess_work(view, node)
                                                   : (double)op_count_macs(view, node));
    }
    return size;
}

deputy_status region_record_create(backend *cpu, graph *g, int threads, region_record **out)
{
    *out = NULL;
    region_record *r = calloc(1, sizeof *r);
    if (!r)
        return fail_memory();
    r->decides_shapes = calloc(g->view.tensor_count + 1, sizeof *r->decides_shapes);
    r->seen_varying = calloc(g->view.tensor_count + 1, sizeof *r->seen_varying);
    deputy_status status =
        r->decides_shapes && r->seen_varying
            ? backend_compile(cpu, &(slice_request){g, 0, threads}, NO_LIMIT, &r->standby)
            : fail_memory();
    if (status == DEPUTY_OK)
        status = state_finder_init(&r->state, &g->view);
    if (status != DEPUTY_OK) {
        region_record_destroy(r);
        return status;
    }
    graph_find_shape_inputs(&g->view, r->decides_shapes);
    r->size = size_of(&g->view);
    r->graph = graph_retain(g);
    r->threads = threads;
    r->references = 1;
    *out = r;
    return DEPUTY_OK;
}

void region_record_destroy(region_record *r)
{
    compiled_release(r->standby);
    graph_release(r->graph);
    region_snapshot_release(r->final_snapshot);
    state_finder_destroy(&r->state);
    free(r->decides_shapes);
    free(r->seen_varying);
    free(r->sightings);
    free(r);
}

static hash hash_deciding_values(hash h, const region_record *r, const deputy_buffer *inputs)
{
    for (uint32_t i = 0; i < r->graph->view.input_count; i++)
        if (r->decides_shapes[r->graph->inputs[i]])
            h = hash_bytes(h, inputs[i].data, inputs[i].bytes);
    return h;
}

hash region_record_shapes_key(const region_record *r, const deputy_buffer *inputs)
{
    hash h = hash_int(HASH_START, r->seen_varying_count);
    for (uint32_t i = 0; i < r->graph->view.input_count; i++) {
        const deputy_shape *shape = &inputs[i].shape;
        h = hash_bytes(h, shape->dims,
                       (size_t)(shape->rank > 0 ? shape->rank : 0) * sizeof(int64_t));
    }
    return hash_deciding_values(h, r, inputs);
}

hash region_record_family_key(const region_record *r, const deputy_buffer *inputs)
{
    return hash_deciding_values(call_family(inputs, r->graph->view.input_count), r, inputs);
}

void region_record_note_varying(region_record *r, const atomic_bool *tensors)
{
    for (uint32_t t = 0; t < r->graph->view.tensor_count; t++) {
        if (tensors[t] && !r->seen_varying[t]) {
            r->seen_varying[t] = true;
            r->seen_varying_count++;
        }
    }
}

slot_record *region_record_add_slot(region_record *r, const options *o, hash shapes)
{
    slot_record *added = calloc(1, sizeof *added + r->graph->view.tensor_count);
    if (!added)
        return NULL;
    added->seen_varying = memcpy(added + 1, r->seen_varying, r->graph->view.tensor_count);
    added->region = r;
    added->shapes = shapes;
    added->is_extra = r->calls > 1 || r->had_other_shapes;
    added->slot = slot_new(o->planning != PLANNING_BACKGROUND);
    sample_set_init(&added->samples);
    if (o->quantize)
        sample_set_gather_for_ranges(&added->samples, &r->graph->view);
    added->next = r->slots;
    return r->slots = added;
}

slot_record *region_record_add_range(region_record *r, const options *o, shape_range *shapes)
{
    range_record *range = shapes ? calloc(1, sizeof *range) : NULL;
    slot_record *added = range ? region_record_add_slot(r, o, HASH_START) : NULL;
    if (!added) {
        free(range);
        free(shapes);
        return NULL;
    }
    *range = (range_record){shapes, .number = r->ranges_made++};
    added->range = range;
    return added;
}

static void release_probes(range_record *range)
{
    while (range->probe_count)
        sample_release(range->probes[--range->probe_count]);
}

void range_record_trim(range_record *range)
{
    double bytes = 0;
    for (uint32_t i = 0; i < range->probe_count; i++)
        bytes += call_size(range->probes[i]->buffers, range->probes[i]->count);
    if (bytes > MOST_KEPT_PROBE_BYTES)
        release_probes(range);
}

static void range_record_destroy(range_record *range)
{
    if (!range)
        return;
    release_probes(range);
    free(range->shapes);
    free(range);
}

void slot_records_destroy(slot_record *list)
{
    for (slot_record *next; list; list = next) {
        next = list->next;
        loaded_plans_destroy(list->loaded);
        tuned_plan_destroy(list->tuned);
        memo_clear(&list->memo);
        sample_set_destroy(&list->samples);
        range_record_destroy(list->range);
        free(list->avoided.groups);
        free(list);
    }
}

static region_state state_of(const slot_record *record, bool is_closing)
{
    if (!record)
        return REGION_UNTUNED;
    if (slot_is_tuning(&record->slot) && !is_closing)
        return REGION_TUNING;
    if (!record->tuned)
        return record->problem[0] ? REGION_STANDBY : REGION_UNTUNED;
    if (!plan_can_run(record->tuned->plan, &record->tuned->table))
        return REGION_ESTIMATE;
    return record->slot.state == SLOT_PROBATION ? REGION_PROBATION
           : record->slot.state == SLOT_SERVING ? REGION_SERVING
                                                : REGION_STANDBY;
}

region_snapshot *region_record_snapshot(const region_record *r, const options *o, bool is_closing)
{
    region_snapshot *snapshot = region_snapshot_create(&r->graph->view);
    if (!snapshot)
        return NULL;
    snapshot->number = r->number;
    snapshot->subgraph = r->subgraph;
    snapshot->threads = r->threads;
    snapshot->is_inner = !r->place.gives_answers;
    snapshot->is_in_body = r->place.is_in_body;
    snapshot->entries = r->entries;
    snapshot->state = REGION_STANDBY;
    if (!limits_need_a_plan(o))
        return snapshot;
    const slot_record *shown = NULL, *latest = NULL;
    for (const slot_record *record = r->slots; record; record = record->next) {
        if (record->slot.state == SLOT_CLOSED)
            continue;
        latest = latest && latest->slot.state != SLOT_UNTUNED ? latest : record;
        snapshot->shape_count += record->tuned != NULL;
        shown = shown || !record->tuned ? shown : record;
    }
    snapshot->state = state_of(shown ? shown : latest, is_closing);
    if (!shown && latest && latest->problem[0])
        snapshot->problem = pool_text(&snapshot->pool, latest->problem);
    if (shown) {
        snapshot->origin = shown->tuned->origin;
        snapshot->plan = plan_summary_retain(shown->tuned->summary);
    }
    if (shown && shown->loaded)
        snapshot->copies =
            executor_copies(shown->loaded->executor, &snapshot->pool, &snapshot->copy_count);
    return snapshot;
}
