/* cpu for TFLite. It runs on XNNPACK or on LiteRT's built-in kernels, and the other of the two is
 * the noise floor. */
#include "cpu.h"
#include "litert/slice.h"

#include <private/processor.h>
#include <private/tflite_sparse.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MODE_CHOSEN, MODE_NOISE_FLOOR };

/* XNNPACK's two recipes differ in one pass. */
/* clang-format off */
#define JSON(...) #__VA_ARGS__
#define RECIPE(name, pass) "{\"name\": " #name ", \"passes\": " JSON([                             \
    "unroll loop", "unroll recurrent",                                                             \
    "moves in integers", "mirror padding as slices", "resize as copies", "concatenation as a tree",\
    "int16 as float", "depthwise weights as float", pass, "pixels as channels",                    \
    "pool as a mean", "ReLU as a change of scale", "added constant on a coarser scale",            \
    "detour through float"]) "}"
#define IN_INTEGERS "{\"recipes\": [" RECIPE("rewrites", "uint8 as int8")
#define INT8(gain) "], \"int8\": {\"dense\": \"dynamic\", \"gain\": " #gain "}}"
/* clang-format on */
static const char one_recipe[] = IN_INTEGERS INT8(2);
static const char both_recipes[] = IN_INTEGERS ", " RECIPE("float", "int8 as float") INT8(1);
_Static_assert(sizeof both_recipes <= sizeof(deputy_capabilities){0}.extension, "they must fit");

typedef struct engine {
    const deputy_core *core;
    litert *library;
    bool is_builtin; /* The option `kernels` has chosen the built-in kernels. */
    bool is_unaided; /* It stands for release 0.1's standby (session/released_standby.h). */
    bool is_reference;
    litert_custom_ops *custom_ops;
    char stamp[64]; /* It identifies the library that has the custom ops. */
} engine;

static deputy_status open_custom_ops(const deputy_core *core, const char *path, engine *e)
{
    void *handle = NULL;
    deputy_status status = core->open_library(path, NULL, NULL, "correct cpu.custom_ops", &handle);
    if (status != DEPUTY_OK)
        return status;
    void *function = dlsym(handle, LITERT_CUSTOM_OPS);
    if (!function)
        return core->fail(DEPUTY_INVALID, "%s does not export " LITERT_CUSTOM_OPS, path);
    e->custom_ops = (litert_custom_ops *)function;
    litert_stamp_library(function, e->stamp, sizeof e->stamp);
    return DEPUTY_OK;
}

static deputy_status read_options(const deputy_open_arguments *arguments, engine *e)
{
    const deputy_core *core = arguments->core;
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; i < arguments->option_count && status == DEPUTY_OK; i++) {
        const deputy_option *option = &arguments->options[i];
        if (strcmp(option->key, "custom_ops") == 0)
            status = open_custom_ops(core, option->value, e);
        else if (strcmp(option->key, "kernels") == 0)
            status = litert_read_kernels(core, option->value, &e->is_builtin);
        else
            status =
                core->fail(DEPUTY_INVALID,
                           "for TFLite, %s has the options kernels and custom_ops, and no \"%s\"",
                           arguments->name, option->key);
    }
    return status;
}

static deputy_status tflite_open(const deputy_open_arguments *arguments, void **out_backend)
{
    engine *e = calloc(1, sizeof *e);
    if (!e)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    e->core = arguments->core;
    e->is_unaided = strcmp(arguments->argument, "unaided") == 0;
    e->is_reference = strcmp(arguments->argument, CPU_REFERENCE) == 0;
    deputy_status status = read_options(arguments, e);
    if (status == DEPUTY_OK)
        status = litert_open(arguments->core, arguments->litert_library, &e->library);
    if (status == DEPUTY_OK)
        *out_backend = e;
    else
        free(e);
    return status;
}

static void tflite_close(void *backend)
{
    engine *e = backend;
    litert_close(e->library);
    free(e);
}

static deputy_status tflite_capabilities(void *backend, deputy_capabilities *out)
{
    const engine *e = backend;
    *out = (deputy_capabilities){
        .device = "CPU",
        .device_kind = DEPUTY_DEVICE_CPU,
        .features = DEPUTY_RUNS,
        .formats = 1U << DEPUTY_TFLITE,
        .types = LITERT_TYPES,
        .max_rank = DEPUTY_MAX_RANK,
        .alignment = 64,
        .mode_count = 2,
        .modes = {[MODE_CHOSEN] = {"", DEPUTY_PRECISION_FLOAT32, DEPUTY_MODE_OPEN_SHAPES},
                  [MODE_NOISE_FLOOR] = {"builtin", DEPUTY_PRECISION_FLOAT32,
                                        DEPUTY_MODE_OPEN_SHAPES | DEPUTY_MODE_NOISE_FLOOR}},
    };
    if (e->is_reference)
        snprintf(out->device, sizeof out->device, "LiteRT's %s kernels",
                 litert_has_reference_kernels(e->library) ? "reference" : "built-in");
    if (e->is_builtin)
        snprintf(out->modes[MODE_NOISE_FLOOR].name, sizeof out->modes->name, "xnnpack");
    else /* Without VNNI, XNNPACK widens bytes to multiply them, and float is often the faster. */
        snprintf(out->extension, sizeof out->extension, "%s",
                 processor_lacks_vnni() ? both_recipes : one_recipe);
    snprintf(out->version, sizeof out->version, "%s%s%s%s", litert_version(e->library),
             e->is_builtin ? ", built-in kernels" : "", e->custom_ops ? ", custom ops " : "",
             e->stamp);
    return DEPUTY_OK;
}

static deputy_status tflite_accept(void *backend, const deputy_slice *slice, deputy_verdict *out)
{
    const engine *e = backend;
    for (uint32_t n = 0; n < slice->graph->node_count; n++) {
        const deputy_node *node = &slice->graph->nodes[n];
        if (!(node->flags & DEPUTY_NODE_CUSTOM) || litert_has_custom_op(node->op) ||
            (e->custom_ops && e->custom_ops(node->op)))
            out[n].support = DEPUTY_SUPPORT_YES;
        else
            snprintf(out[n].reason, sizeof out[n].reason,
                     "LiteRT has no kernel for the custom op %s", node->op);
    }
    return DEPUTY_OK;
}

static deputy_status tflite_compile(void *backend, const deputy_slice *slice, void **out_compiled)
{
    const engine *e = backend;
    bool is_floor = slice->mode == MODE_NOISE_FLOOR;
    bool builtin = e->is_reference || e->is_builtin != is_floor;
    bool unpacks = false;
    for (uint32_t n = 0; n < slice->graph->node_count; n++) {
        const deputy_node *node = &slice->graph->nodes[n];
        unpacks |= litert_reads_only_constants(slice->graph, node) ||
                   e->core->attribute(node, TFLITE_DENSIFIED_INPUTS);
        /* With no second kernel set the floor is nil, which makes the budget no looser. */
        builtin &= !is_floor || strcmp(node->op, LITERT_XNNPACK_ONLY_OP) != 0;
    }
    const litert_settings settings = {
        /* The built-in kernels' threads spin, and the noise floor is never timed. */
        .threads = is_floor || e->is_reference ? 1 : slice->threads,
        .kernels = builtin ? LITERT_BUILTIN : LITERT_XNNPACK,
        .prefers_reference = e->is_reference,
        .custom_ops = e->custom_ops,
        .shares_threads = !is_floor && !builtin && slice->threads > 1 && !unpacks,
    };
    if (e->is_unaided)
        return litert_compile_unaided(e->library, slice->graph, &settings, out_compiled);
    return litert_compile(e->library, slice->graph, &settings, out_compiled);
}

const deputy_backend_table cpu_tflite = {
    .open = tflite_open,
    .close = tflite_close,
    .capabilities = tflite_capabilities,
    .accept = tflite_accept,
    .compile = tflite_compile,
    .run = litert_slice_run,
    .release = litert_slice_release,
    .shapes = litert_slice_shapes,
};
