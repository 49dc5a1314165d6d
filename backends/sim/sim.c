/* The table. */
#include "floats.h"
#include "roofline.h"
#include "rules.h"
#include "stages.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT_COUNT 2

typedef struct device {
    const deputy_core *core;
    profile profile;
    injector injector;
    engine engines[FORMAT_COUNT];
    heat heat;
} device;

typedef struct program {
    device *device;
    deputy_slice slice;
    pipeline *pipeline;
    fault_set faults;
    int resets; /* The device's, when it was made. */
    deputy_cost cost;
    deputy_cost node_costs[];
} program;

static void sim_close(void *backend)
{
    device *d = backend;
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        if (d->engines[i].instance)
            d->engines[i].table->close(d->engines[i].instance);
    faults_free(&d->injector);
    profile_free(&d->profile);
    free(d);
}

/* Shown both formats, it makes do with the engine of one. */
static deputy_status open_engines(device *d, const deputy_open_arguments *arguments)
{
    const deputy_backend_table *cpu;
    TRY(d->core->find_backend("cpu", &cpu));
    deputy_status status = DEPUTY_OK;
    bool any_opened = false;
    for (uint32_t format = 0; format < FORMAT_COUNT; format++) {
        deputy_open_arguments own = *arguments;
        own.argument = "";
        own.manifest = NULL;
        own.option_count = 0;
        own.formats &= d->profile.formats & 1u << format;
        if (!own.formats)
            continue;
        void *instance = NULL;
        status = cpu->open(&own, &instance);
        if (status == DEPUTY_OK)
            d->engines[format] = (engine){cpu, instance};
        else if (status == DEPUTY_UNAVAILABLE)
            d->profile.formats &= ~own.formats;
        else
            return status;
        any_opened |= status == DEPUTY_OK;
    }
    return any_opened ? DEPUTY_OK : status;
}

static deputy_status check_fault_modes(const device *d)
{
    const deputy_core *core = d->core;
    for (const fault *f = d->injector.faults; f < d->injector.faults + d->injector.count; f++) {
        bool exists = !f->mode;
        for (uint32_t i = 0; !exists && i < d->profile.mode_count; i++)
            exists = strcmp(f->mode, d->profile.modes[i].name) == 0;
        if (!exists)
            return FAIL(DEPUTY_INVALID, "\"faults\": mode=%s: name one of the profile's modes",
                        f->mode);
    }
    return DEPUTY_OK;
}

static deputy_status set_up(device *d, const deputy_open_arguments *arguments)
{
    TRY(profile_load(arguments, &d->profile));
    TRY(faults_parse(d->core, d->profile.faults, &d->injector));
    TRY(check_fault_modes(d));
    d->injector.serving = arguments->serving;
    d->injector.opener = pthread_self();
    d->heat = (heat){d->profile.thermal.ambient_c, clock_now_ns()};
    fault_set due;
    TRY(faults_strike(&d->injector, faults_select(&d->injector, IN_OPEN, NULL, NULL), &due));
    return open_engines(d, arguments);
}

static deputy_status sim_open(const deputy_open_arguments *arguments, void **out_backend)
{
    const deputy_core *core = arguments->core;
    device *d = calloc(1, sizeof *d);
    if (!d)
        return FAIL_MEMORY();
    d->core = core;
    deputy_status status = set_up(d, arguments);
    if (status == DEPUTY_OK)
        *out_backend = d;
    else
        sim_close(d);
    return status;
}

static deputy_status sim_capabilities(void *backend, deputy_capabilities *out)
{
    const profile *p = &((device *)backend)->profile;
    snprintf(out->device, sizeof out->device, "%.100s (simulated)", p->name);
    /* With the digest, an edited profile voids what was stored for the old one. */
    snprintf(out->version, sizeof out->version, "%.80s, profile %016" PRIx64, p->version,
             p->digest);
    out->device_kind = DEPUTY_DEVICE_NPU;
    out->timing = DEPUTY_TIMING_SIMULATED;
    out->features = DEPUTY_RUNS | DEPUTY_SAVES | DEPUTY_ESTIMATES |
                    (p->has_cpu ? DEPUTY_ESTIMATES_CPU : 0) | (p->has_thermal ? DEPUTY_SENSES : 0);
    out->formats = (uint32_t)p->formats;
    out->types = p->types;
    out->max_rank = (uint32_t)p->max_rank;
    out->alignment = (uint32_t)p->alignment;
    out->max_tensor_bytes = (uint64_t)p->max_tensor_bytes;
    out->memory_bytes = (uint64_t)p->memory_bytes;
    out->bandwidth_gb_s = p->npu.bandwidth_gb_s;
    out->launch_us = p->npu.launch_us;
    out->transfer_ns_per_kb = p->npu.transfer_ns_per_kb;
    out->power_mw = p->npu.power_mw;
    out->mode_count = p->mode_count;
    for (uint32_t i = 0; i < p->mode_count; i++) {
        snprintf(out->modes[i].name, sizeof out->modes[i].name, "%s", p->modes[i].name);
        out->modes[i].precision = p->modes[i].precision;
        out->tops = fmax(out->tops, p->modes[i].tops);
    }
    snprintf(out->extension, sizeof out->extension, "{\"cores\": %.0f, \"sram_bytes\": %.0f}",
             p->npu.cores, p->npu.sram_bytes);
    return DEPUTY_OK;
}

static const mode *mode_of(const device *d, const deputy_slice *slice)
{
    return &d->profile.modes[slice->mode];
}

static fault_set select_faults(const device *d, phase when, const deputy_slice *slice)
{
    return faults_select(&d->injector, when, slice->graph, mode_of(d, slice)->name);
}

static void judge(const device *d, const deputy_slice *slice, uint32_t n, deputy_verdict *out)
{
    subject s = subject_of(d->core, slice->graph, n, mode_of(d, slice)->name);
    rules_judge(&d->profile, &s, out);
}

/* This is asked of the query alone. Whether a float is wrapped depends on the nodes around it, and
 * Deputy also compiles single groups, to measure their errors. */
static bool needs_floats(const device *d, const deputy_slice *slice, uint32_t n)
{
    subject s = subject_of(d->core, slice->graph, n, mode_of(d, slice)->name);
    return mode_of(d, slice)->precision == DEPUTY_PRECISION_INT8 && floats_are_computed(&s);
}

static deputy_status sim_accept(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    device *d = backend;
    const deputy_graph *g = slice->graph;
    fault_set due;
    TRY(faults_strike(&d->injector, select_faults(d, IN_ACCEPT, slice), &due));
    for (uint32_t n = 0; n < g->node_count; n++) {
        judge(d, slice, n, &out[n]);
        if (out[n].support == DEPUTY_SUPPORT_YES && needs_floats(d, slice, n))
            out[n] = (deputy_verdict){.reason = "an int8 mode computes no floats"};
        for (uint32_t i = 0; i < d->injector.count; i++) {
            const fault *f = &d->injector.faults[i];
            if (due >> i & 1 && f->kind == FAULT_REFUSE && fault_picks(f, g, &g->nodes[n]))
                out[n] = (deputy_verdict){.reason = "injected refusal"};
        }
    }
    return DEPUTY_OK;
}

static deputy_status sim_estimate(void *backend, const deputy_slice *slice, deputy_cost *out_slice,
                                  deputy_cost *out_nodes)
{
    const device *d = backend;
    const deputy_core *core = d->core;
    if (slice->mode == DEPUTY_DEVICES_CPU && !d->profile.has_cpu)
        return FAIL(DEPUTY_UNSUPPORTED, "the device profile has no \"cpu\" section");
    return roofline_estimate(core, &d->profile, slice, out_slice, out_nodes);
}

static void sim_release(void *compiled)
{
    program *p = compiled;
    pipeline_release(p->pipeline);
    free(p);
}

static deputy_status prepare(program *p)
{
    device *d = p->device;
    const deputy_core *core = d->core;
    const deputy_graph *g = p->slice.graph;
    if (!d->engines[g->format].instance)
        return FAIL(DEPUTY_UNSUPPORTED, "the device does not read this model format");
    for (uint32_t n = 0; n < g->node_count; n++) {
        deputy_verdict verdict;
        judge(d, &p->slice, n, &verdict);
        if (verdict.support != DEPUTY_SUPPORT_YES)
            return FAIL(DEPUTY_UNSUPPORTED, "node %d: %s", g->nodes[n].index, verdict.reason);
    }
    TRY(roofline_estimate(core, &d->profile, &p->slice, &p->cost, p->node_costs));
    if (d->profile.memory_bytes > 0 && (double)p->cost.memory_bytes > d->profile.memory_bytes)
        return FAIL(DEPUTY_UNSUPPORTED, "the slice needs %" PRId64 " bytes; the device has %.0f",
                    p->cost.memory_bytes, d->profile.memory_bytes);
    p->faults = select_faults(d, IN_RUN, &p->slice);
    p->resets = d->injector.resets;
    return pipeline_compile(d->engines[g->format], &p->slice, mode_of(d, &p->slice)->precision,
                            &d->injector, p->faults, &p->pipeline);
}

static deputy_status make_program(device *d, const deputy_slice *slice, void **out)
{
    const deputy_core *core = d->core;
    program *p = calloc(1, sizeof *p + slice->graph->node_count * sizeof *p->node_costs);
    if (!p)
        return FAIL_MEMORY();
    p->device = d;
    p->slice = *slice;
    deputy_status status = prepare(p);
    if (status == DEPUTY_OK)
        *out = p;
    else
        sim_release(p);
    return status;
}

static deputy_status sim_compile(void *backend, const deputy_slice *slice, void **out_compiled)
{
    device *d = backend;
    fault_set due;
    TRY(faults_strike(&d->injector, select_faults(d, IN_COMPILE, slice), &due));
    clock_sleep_ns(d->profile.compile_ms * 1e6);
    return make_program(d, slice, out_compiled);
}

/* All that a saved slice holds: proof that this device compiled one like it. */
typedef struct receipt {
    char magic[8];
    uint64_t profile, slice;
} receipt;

static receipt receipt_for(const device *d, const deputy_slice *slice)
{
    const deputy_graph *g = slice->graph;
    uint64_t digest = (uint64_t)slice->mode;
    for (const deputy_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        digest = digest_of(digest, node->op, strlen(node->op));
    for (const deputy_tensor *t = g->tensors; t < g->tensors + g->tensor_count; t++)
        digest = digest_of(digest, &t->bytes, sizeof t->bytes);
    return (receipt){"DPSIM 2", d->profile.digest, digest};
}

/* The first format, which bundles still hold, has a digest of the work that its release counted.
 * That cannot be computed again, so only its device is compared. */
static bool receipt_fits(const void *blob, size_t bytes, receipt wanted)
{
    receipt saved;
    if (bytes != sizeof saved)
        return false;
    memcpy(&saved, blob, bytes);
    return memcmp(saved.magic, "DPSIM 1", sizeof saved.magic) == 0
               ? saved.profile == wanted.profile
               : memcmp(&saved, &wanted, bytes) == 0;
}

static deputy_status sim_save(void *compiled, void **out_blob, size_t *out_bytes)
{
    const program *p = compiled;
    const deputy_core *core = p->device->core;
    receipt *blob = malloc(sizeof *blob);
    if (!blob)
        return FAIL_MEMORY();
    *blob = receipt_for(p->device, &p->slice);
    *out_blob = blob;
    *out_bytes = sizeof *blob;
    return DEPUTY_OK;
}

static deputy_status sim_load(void *backend, const deputy_slice *slice, const void *blob,
                              size_t bytes, void **out_compiled)
{
    device *d = backend;
    const deputy_core *core = d->core;
    fault_set due;
    TRY(faults_strike(&d->injector, select_faults(d, IN_LOAD, slice), &due));
    if (!receipt_fits(blob, bytes, receipt_for(d, slice)))
        return FAIL(DEPUTY_INVALID, "this was saved for another slice or device: compile again");
    return make_program(d, slice, out_compiled);
}

static double time_with_faults(const program *p, fault_set due)
{
    const injector *in = &p->device->injector;
    const deputy_graph *g = p->slice.graph;
    double ns = (double)p->cost.ns;
    for (uint32_t i = 0; i < in->count; i++) {
        const fault *f = &in->faults[i];
        if (!(due >> i & 1) || f->kind != FAULT_SLOW)
            continue;
        double slowed = f->picks_nodes ? 0 : ns;
        for (uint32_t n = 0; f->picks_nodes && n < g->node_count; n++)
            slowed += fault_picks(f, g, &g->nodes[n]) ? (double)p->node_costs[n].ns : 0;
        ns += slowed * (f->size - 1);
    }
    return fmax(ns, 1);
}

static deputy_status write_outputs(const program *p, deputy_call *call, fault_set due)
{
    const injector *in = &p->device->injector;
    for (uint32_t i = 0; i < in->count; i++) {
        const fault *f = &in->faults[i];
        if (!(due >> i & 1) || (f->kind != FAULT_UNWRITTEN && f->kind != FAULT_LATE))
            continue;
        clock_sleep_ns(f->size * 1e6);
        for (uint32_t o = 0; f->kind == FAULT_LATE && o < p->slice.graph->output_count; o++)
            if (call->outputs[o].bytes)
                memset(call->outputs[o].data, 0x5a, call->outputs[o].bytes);
        return DEPUTY_OK;
    }
    return pipeline_run(p->pipeline, call, due);
}

static deputy_status sim_run(void *compiled, deputy_call *call)
{
    const program *p = compiled;
    device *d = p->device;
    const deputy_core *core = d->core;
    if (p->resets != d->injector.resets)
        return FAIL(DEPUTY_RESET, "the device was reset after this slice was compiled");
    int64_t start = clock_now_ns();
    fault_set due;
    TRY(faults_strike(&d->injector, p->faults, &due));
    TRY(write_outputs(p, call, due));
    double ns = time_with_faults(p, due);
    if (d->profile.has_thermal) {
        heat_rest(&d->heat, &d->profile.thermal, start);
        double slowdown = heat_slowdown(&d->heat, &d->profile.thermal);
        ns *= slowdown;
        heat_work(&d->heat, &d->profile.thermal, ns, p->cost.power_mw / slowdown);
    }
    if (d->profile.real_time)
        clock_sleep_ns(ns - (double)(clock_now_ns() - start));
    call->device_ns = bounded(ns);
    return DEPUTY_OK;
}

static deputy_status sim_sense(void *backend, deputy_readings *out)
{
    device *d = backend;
    if (d->profile.has_thermal) {
        heat_rest(&d->heat, &d->profile.thermal, clock_now_ns());
        out->temperature_c = d->heat.temperature_c;
    }
    return DEPUTY_OK;
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "sim",
        .summary = "A simulated NPU, described by a device profile: sim:PROFILE",
        .open = sim_open,
        .close = sim_close,
        .capabilities = sim_capabilities,
        .accept = sim_accept,
        .compile = sim_compile,
        .run = sim_run,
        .release = sim_release,
        .save = sim_save,
        .load = sim_load,
        .estimate = sim_estimate,
        .sense = sim_sense,
    };
    return &table;
}
