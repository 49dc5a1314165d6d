/* A layer's name shows where it came from, in one of these ways:
 *
 *   n12/WithoutBiases   ONNX node 12
 *   t7                  the node that makes tensor 7
 *   12                  TFLite node 12
 *   12_acdb_abcd_...    a change of layout or type, named first for the layer that feeds it
 *   Convolution_5301    a layer that the TFLite reader left nameless. Its serial number grows as
 *                       the nodes are read, so the k-th Convolution is the k-th CONV_2D. */
#include "layers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define UNKNOWN (-1)

static const struct nameless {
    const char *prefix;
    deputy_op_kind kind, other_kind;
} nameless[] = {
    {"Convolution_", DEPUTY_OP_CONV, DEPUTY_OP_CONV},
    {"GroupConvolution_", DEPUTY_OP_DEPTHWISE_CONV, DEPUTY_OP_DEPTHWISE_CONV},
    {"ConvolutionBackpropData_", DEPUTY_OP_TRANSPOSE_CONV, DEPUTY_OP_TRANSPOSE_CONV},
    {"MatMul_", DEPUTY_OP_DENSE, DEPUTY_OP_MATMUL},
    {"AvgPool_", DEPUTY_OP_AVERAGE_POOL, DEPUTY_OP_AVERAGE_POOL},
    {"MaxPool_", DEPUTY_OP_MAX_POOL, DEPUTY_OP_MAX_POOL},
    {"Interpolate_", DEPUTY_OP_RESIZE, DEPUTY_OP_RESIZE},
};

typedef struct serial {
    long number;
    size_t layer;
} serial;

typedef struct mapping {
    const deputy_core *core;
    const deputy_graph *graph;
    const ov_profiling_info_t *layers;
    size_t layer_count;
    int32_t *node_of_layer;
    int32_t *node_of_tensor;
    bool *named; /* For each node: some layer bears its name. */
    serial *serials;
} mapping;

/* The number after `prefix`, if that is the whole name or its first part; else UNKNOWN. */
static long number_after(const char *name, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(name, prefix, length) != 0 || !isdigit((unsigned char)name[length]))
        return UNKNOWN;
    char *end = NULL;
    long number = strtol(name + length, &end, 10);
    return *end == '\0' || strchr("/._", *end) ? number : UNKNOWN;
}

static void match_names(mapping *m)
{
    const deputy_graph *graph = m->graph;
    for (uint32_t t = 0; t < graph->tensor_count; t++)
        m->node_of_tensor[t] = UNKNOWN;
    for (uint32_t n = 0; n < graph->node_count; n++)
        for (uint32_t i = 0; i < graph->nodes[n].output_count; i++)
            if (graph->nodes[n].outputs[i] != DEPUTY_NO_TENSOR)
                m->node_of_tensor[graph->nodes[n].outputs[i]] = (int32_t)n;

    for (size_t i = 0; i < m->layer_count; i++) {
        const char *name = m->layers[i].node_name;
        long node = number_after(name, graph->format == DEPUTY_ONNX ? "n" : "");
        long tensor = number_after(name, "t");
        if (tensor != UNKNOWN && tensor < graph->tensor_count)
            node = m->node_of_tensor[tensor];
        m->node_of_layer[i] = node < graph->node_count ? (int32_t)node : UNKNOWN;
        if (m->node_of_layer[i] != UNKNOWN)
            m->named[node] = true;
    }
}

static int compare_serials(const void *a, const void *b)
{
    long left = ((const serial *)a)->number, right = ((const serial *)b)->number;
    return (left > right) - (left < right);
}

static bool is_candidate(const mapping *m, const struct nameless *kind, uint32_t node, bool any)
{
    if (m->graph->format != DEPUTY_TFLITE || (!any && m->named[node]))
        return false;
    deputy_op_kind own = m->core->describe(m->graph, &m->graph->nodes[node]).kind;
    return own == kind->kind || own == kind->other_kind;
}

/* Pairs serial numbers and nodes of one kind in order, but only if there are as many of each.
 * Several layers may share a number: "MatMul_71" and "MatMul_71/DequantizationMultiply". */
static void match_in_order(mapping *m, const struct nameless *kind)
{
    size_t layers = 0, numbers = 0, nodes = 0, unnamed = 0;
    for (size_t i = 0; i < m->layer_count; i++) {
        long number = number_after(m->layers[i].node_name, kind->prefix);
        if (number != UNKNOWN)
            m->serials[layers++] = (serial){number, i};
    }
    qsort(m->serials, layers, sizeof *m->serials, compare_serials);
    for (size_t k = 0; k < layers; k++)
        numbers += k == 0 || m->serials[k].number != m->serials[k - 1].number;
    for (uint32_t n = 0; n < m->graph->node_count; n++) {
        nodes += is_candidate(m, kind, n, true);
        unnamed += is_candidate(m, kind, n, false);
    }
    /* A node's name may have gone to its main layer, or only to its activation. */
    if (numbers != nodes && numbers != unnamed)
        return;
    for (uint32_t n = 0, k = 0; n < m->graph->node_count; n++) {
        if (!is_candidate(m, kind, n, numbers == nodes))
            continue;
        for (long number = m->serials[k].number; k < layers && m->serials[k].number == number; k++)
            m->node_of_layer[m->serials[k].layer] = (int32_t)n;
    }
}

/* Layers are listed as they run. One whose name does not show its node counts towards the node
 * before it. Returns whether most of the time needed no such guess. */
static bool add_up(const mapping *m, int64_t *out_ns)
{
    int64_t known = 0, guessed = 0;
    int32_t node = UNKNOWN;
    for (size_t i = 0; i < m->layer_count && node == UNKNOWN; i++)
        node = m->node_of_layer[i];
    if (node == UNKNOWN)
        return false;
    memset(out_ns, 0, m->graph->node_count * sizeof *out_ns);
    for (size_t i = 0; i < m->layer_count; i++) {
        if (m->layers[i].status != EXECUTED)
            continue;
        int64_t ns = m->layers[i].real_time * 1000;
        if (m->node_of_layer[i] == UNKNOWN) {
            guessed += ns;
        } else {
            known += ns;
            node = m->node_of_layer[i];
        }
        out_ns[node] += ns;
    }
    return known >= guessed;
}

deputy_status layers_to_nodes(const deputy_core *core, const deputy_graph *graph,
                              const ov_profiling_info_list_t *profile, int64_t *out_ns)
{
    mapping m = {
        .core = core,
        .graph = graph,
        .layers = profile->profiling_infos,
        .layer_count = profile->size,
        .node_of_layer = calloc(profile->size + 1, sizeof(int32_t)),
        .node_of_tensor = calloc(graph->tensor_count + 1, sizeof(int32_t)),
        .named = calloc(graph->node_count + 1, sizeof(bool)),
        .serials = calloc(profile->size + 1, sizeof(serial)),
    };
    deputy_status status = DEPUTY_OK;
    if (m.node_of_layer && m.node_of_tensor && m.named && m.serials) {
        match_names(&m);
        for (size_t i = 0; i < COUNT_OF(nameless); i++)
            match_in_order(&m, &nameless[i]);
        if (!add_up(&m, out_ns))
            status = core->fail(DEPUTY_UNSUPPORTED, "OpenVINO's profile does not name the nodes");
    } else {
        status = core->fail(DEPUTY_NO_MEMORY, "out of memory");
    }
    free(m.node_of_layer);
    free(m.node_of_tensor);
    free(m.named);
    free(m.serials);
    return status;
}
