/* A node takes as long as its arithmetic or its memory traffic, whichever is slower. */
#include "roofline.h"

#include "rules.h"

#include <math.h>
#include <stdlib.h>

enum { IS_WEIGHTS = 1, IS_QUANTIZED = 2 };

typedef struct estimator {
    const profile *profile;
    const processor *on;
    const mode *mode; /* NULL for the CPU. */
    double share;     /* The slice uses this share of the processor's cores. */
    uint8_t *traits;  /* For each tensor. */
    double weight_bytes, peak_bytes;
} estimator;

static bool is_8_bit(const deputy_tensor *t)
{
    return t->type == DEPUTY_INT8 || t->type == DEPUTY_UINT8;
}

/* As the device holds it. */
static double stored_bytes(const estimator *e, const deputy_graph *g, int32_t t)
{
    static const double shares[] = {1, 0.5, 0.25}; /* By deputy_precision. */
    double bytes = (double)g->tensors[t].bytes;
    if (g->tensors[t].type != DEPUTY_FLOAT32)
        return bytes;
    return bytes * (e->traits[t] & IS_QUANTIZED ? 0.25 : e->mode ? shares[e->mode->precision] : 1);
}

/* True for a node that a compiler folds away: one on constants, or a quantisation wrapper. */
static bool note_traits(estimator *e, const deputy_graph *g, const deputy_node *node)
{
    bool is_constant = node->input_count > 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (input_of(g, node, i) && !(e->traits[node->inputs[i]] & IS_WEIGHTS))
            is_constant = false;
    bool unwraps = node->flags & DEPUTY_NODE_JOINS_CONSUMER && input_of(g, node, 0) &&
                   is_8_bit(input_of(g, node, 0));
    for (uint32_t i = 0; i < node->output_count; i++)
        if (output_of(g, node, i))
            e->traits[node->outputs[i]] |=
                (is_constant ? IS_WEIGHTS : 0) | (unwraps ? IS_QUANTIZED : 0);
    return is_constant || node->flags & (DEPUTY_NODE_JOINS_CONSUMER | DEPUTY_NODE_JOINS_PRODUCER);
}

static double peak_tops(const estimator *e, const subject *s)
{
    if (e->mode)
        return e->mode->tops;
    const deputy_tensor *input = subject_data(s);
    bool is_quantized = input && e->traits[input - s->graph->tensors] & IS_QUANTIZED;
    return e->share * (is_quantized ? e->profile->cpu_int8_tops : e->profile->cpu_tops);
}

/* The output is cut into tiles of one pixel and a block of channels, which are dealt out to the
 * cores. This is the share of lanes that then have work. */
static double occupancy(const estimator *e, const subject *s)
{
    double channels = parameter_output_channels(s);
    double pixels = parameter_pixels(s);
    if (!(channels * pixels > 0))
        return 1;
    double cores = e->on->cores * e->share;
    double rounds = ceil(ceil(channels / e->on->channel_block) * pixels / cores);
    return channels * pixels / (rounds * cores * e->on->channel_block);
}

static deputy_cost node_cost(estimator *e, const subject *s)
{
    const processor *on = e->on;
    const deputy_node *node = s->node;
    double weights = 0;
    double read = 0;
    double written = 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (input_of(s->graph, node, i))
            *(e->traits[node->inputs[i]] & IS_WEIGHTS ? &weights : &read) +=
                stored_bytes(e, s->graph, node->inputs[i]);
    for (uint32_t i = 0; i < node->output_count; i++)
        if (output_of(s->graph, node, i))
            written += stored_bytes(e, s->graph, node->outputs[i]);
    e->weight_bytes += weights;
    e->peak_bytes = fmax(e->peak_bytes, read + written);

    rule r = rules_combine(on, s);
    double scratch = r.scratch * written;
    double spilled = fmax(0, read + written + scratch - on->sram_bytes);
    /* A node reads no more weights than it does steps: a gather touches little of its table. */
    double streamed = on->weights_in_sram ? 0 : fmin(weights, 4 * (double)node->macs + written);
    double memory_ns = (spilled + streamed) / on->bandwidth_gb_s;
    double ideal_ns = 2 * (double)node->macs / (peak_tops(e, s) * 1e3);
    double compute_ns = ideal_ns / (r.efficiency * occupancy(e, s));
    double ns = fmax(1, fmax(compute_ns, memory_ns) + 1e3 * (on->node_us + r.extra_us));
    double activity = e->share * fmax(compute_ns, memory_ns / 2) / ns;
    double power = on->idle_power_mw + (on->power_mw - on->idle_power_mw) * activity;
    return (deputy_cost){.ns = bounded(ns),
                         .memory_bytes = bounded(weights + scratch),
                         .power_mw = isnan(r.power_mw) ? power : r.power_mw,
                         .utilization = fmin(1, ideal_ns / ns)};
}

static double overhead_ns(const estimator *e, const deputy_graph *g)
{
    const processor *on = e->on;
    double moved = 0;
    for (uint32_t i = 0; i < g->input_count; i++)
        moved += (double)g->tensors[g->inputs[i]].bytes;
    for (uint32_t i = 0; i < g->output_count; i++)
        moved += (double)g->tensors[g->outputs[i]].bytes;
    double uncached = on->weights_in_sram ? fmax(0, e->weight_bytes - on->sram_bytes) : 0;
    return 1e3 * on->launch_us + moved / 1024 * on->transfer_ns_per_kb +
           uncached / on->bandwidth_gb_s;
}

static deputy_cost slice_cost(const estimator *e, const deputy_graph *g, const deputy_cost *nodes)
{
    double ns = fmax(1, overhead_ns(e, g));
    double energy = ns * e->on->power_mw;
    double ideal_ns = 0;
    double memory = e->peak_bytes;
    for (const deputy_cost *node = nodes; node < nodes + g->node_count; node++) {
        ns += (double)node->ns;
        energy += (double)node->ns * node->power_mw;
        ideal_ns += (double)node->ns * node->utilization;
        memory += (double)node->memory_bytes;
    }
    return (deputy_cost){.ns = bounded(ns),
                         .memory_bytes = bounded(memory),
                         .power_mw = energy / ns,
                         .utilization = ideal_ns / ns};
}

deputy_status roofline_estimate(const deputy_core *core, const profile *p,
                                const deputy_slice *slice, deputy_cost *out_slice,
                                deputy_cost *out_nodes)
{
    const deputy_graph *g = slice->graph;
    estimator e = {.profile = p, .on = &p->npu, .share = 1};
    if (slice->mode != DEPUTY_DEVICES_CPU) {
        e.mode = &p->modes[slice->mode];
    } else {
        e.on = &p->cpu;
        e.share = slice->threads > 0 ? fmin(1, slice->threads / p->cpu.cores) : 1;
    }
    e.traits = calloc(g->tensor_count + 1, 1);
    if (!e.traits)
        return FAIL_MEMORY();
    for (uint32_t t = 0; t < g->tensor_count; t++)
        e.traits[t] =
            (g->tensors[t].data ? IS_WEIGHTS : 0) | (is_8_bit(&g->tensors[t]) ? IS_QUANTIZED : 0);
    for (uint32_t n = 0; n < g->node_count; n++) {
        subject s = subject_of(core, g, n, e.mode ? e.mode->name : "");
        out_nodes[n] = note_traits(&e, g, s.node) ? (deputy_cost){0} : node_cost(&e, &s);
    }
    *out_slice = slice_cost(&e, g, out_nodes);
    free(e.traits);
    return DEPUTY_OK;
}

/* One thermal mass behind one resistance. */
static void approach(heat *h, const thermal_model *model, double ns, double power_mw)
{
    double steady = model->ambient_c + model->rise_c_per_w * power_mw / 1e3;
    h->temperature_c =
        steady + (h->temperature_c - steady) * exp(-ns / 1e9 / model->time_constant_s);
}

void heat_rest(heat *h, const thermal_model *model, int64_t now)
{
    if (now > h->as_of)
        approach(h, model, (double)(now - h->as_of), 0);
    h->as_of = now;
}

void heat_work(heat *h, const thermal_model *model, double ns, double power_mw)
{
    approach(h, model, ns, power_mw);
    h->as_of += bounded(ns);
}

double heat_slowdown(const heat *h, const thermal_model *model)
{
    double excess = (h->temperature_c - model->throttle_c) / (model->hot_c - model->throttle_c);
    return 1 + (model->hot_slowdown - 1) * fmin(fmax(excess, 0), 1);
}
