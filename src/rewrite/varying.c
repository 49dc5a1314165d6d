#include "rewrite/varying.h"

#include "format/op_info.h"

#include <stdlib.h>

/* Marks on tensors. A whole number that the program gives is taken for a setting, which stays the
 * same, so only values that come from real numbers or from a varying shape are expected to change.
 */
enum { SHAPE_CHANGES = 1, VALUES_CHANGE = 2, IS_READ = 4 };

typedef struct analysis {
    const graph *region;
    varying_evidence evidence;
    deputy_tensor *shaped;
    uint8_t *marks;
} analysis;

static uint8_t marks_of_input(const analysis *a, const deputy_node *node, int32_t i)
{
    return node_input(&a->region->view, node, i) ? a->marks[node->inputs[i]] : 0;
}

static bool is_symbol_of_an_input(const graph *g, uint16_t symbol)
{
    for (uint32_t i = 0; symbol && i < g->view.input_count; i++)
        for (int32_t d = 0; d < g->tensors[g->inputs[i]].shape.rank; d++)
            if (g->tensors[g->inputs[i]].symbols[d] == symbol)
                return true;
    return false;
}

/* The model gives each dimension the length that it has now, or ties it to an input's. */
static bool is_declared_steady(const analysis *a, int32_t t)
{
    const deputy_tensor *declared = &a->region->tensors[t];
    const deputy_shape *now = &a->shaped[t].shape;
    for (int32_t d = 0; d < declared->shape.rank && d < now->rank; d++)
        if (declared->shape.dims[d] != now->dims[d] &&
            !is_symbol_of_an_input(a->region, declared->symbols[d]))
            return false;
    return declared->shape.rank == now->rank;
}

/* For a node that reads something of a varying size. A declaration is not believed if it gives that
 * input a steady shape too, since an exporter has then written down the sizes that it traced. */
static bool is_steady_again(const analysis *a, const deputy_node *node, int32_t t)
{
    deputy_op_info info = op_describe(&a->region->view, node);
    bool scatters = info.indices != DEPUTY_NO_INPUT && info.data_count > 1;
    if (a->shaped[t].shape.rank == 0 || info.traits & DEPUTY_OP_READS_SHAPE ||
        (scatters && !(marks_of_input(a, node, info.data) & SHAPE_CHANGES)))
        return true;
    for (int32_t i = 0; i < (int32_t)node->input_count; i++)
        if (marks_of_input(a, node, i) & SHAPE_CHANGES && is_declared_steady(a, node->inputs[i]))
            return false;
    return !(info.traits & DEPUTY_OP_ELEMENTWISE) && is_declared_steady(a, t);
}

/* What a node's inputs mean for the shapes of its outputs. */
typedef struct causes {
    uint8_t marks;     /* Those of all its inputs together. */
    bool sizes_change; /* The values of an input that decides a shape are expected to change. */
} causes;

static causes find_causes(const analysis *a, const deputy_node *node)
{
    causes found = {0};
    for (int32_t i = 0; i < (int32_t)node->input_count; i++) {
        uint8_t marks = marks_of_input(a, node, i);
        found.marks |= marks;
        found.sizes_change |= marks & VALUES_CHANGE && node_input_decides_shape(node, (uint32_t)i);
    }
    return found;
}

static bool shape_changes(const analysis *a, const deputy_node *node, causes why, int32_t t)
{
    if (a->evidence.seen && a->evidence.seen[t])
        return true;
    if (why.marks & SHAPE_CHANGES)
        return node->flags & NODE_SIZED_BY_DATA || !is_steady_again(a, node, t);
    if (a->evidence.is_only_evidence && node->flags & NODE_VARIES)
        return false;
    return node->flags & NODE_SIZED_BY_DATA || (why.sizes_change && !is_declared_steady(a, t));
}

static bool mark_outputs(const analysis *a, const deputy_node *node)
{
    causes why = find_causes(a, node);
    bool varies = node->flags & NODE_VARIES || why.marks & SHAPE_CHANGES || why.sizes_change;
    bool values_change =
        why.marks &
        (node->flags & DEPUTY_NODE_READS_SHAPE ? SHAPE_CHANGES : SHAPE_CHANGES | VALUES_CHANGE);
    for (uint32_t i = 0; i < node->output_count; i++) {
        int32_t t = node->outputs[i];
        if (t == DEPUTY_NO_TENSOR)
            continue;
        a->marks[t] |= values_change ? VALUES_CHANGE : 0;
        a->marks[t] |= varies && shape_changes(a, node, why, t) ? SHAPE_CHANGES : 0;
        /* A bare guess gains nothing without a reader, and a copied node's cannot be checked. */
        bool is_worth_a_guess = (a->marks[t] & IS_READ || is_declared_steady(a, t)) &&
                                !(node->flags & DEPUTY_NODE_JOINS_CONSUMER);
        if (a->marks[t] & SHAPE_CHANGES || (varies && !is_worth_a_guess))
            a->shaped[t].shape.rank = DEPUTY_OPEN;
    }
    return varies;
}

static bool reads_open_tensor(const analysis *a, const deputy_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] != DEPUTY_NO_TENSOR && shape_is_open(&a->shaped[node->inputs[i]].shape))
            return true;
    return false;
}

deputy_status varying_open_tensors(const graph *region, varying_evidence evidence,
                                   deputy_tensor *shaped, bool *out_varies)
{
    const deputy_graph *view = &region->view;
    if (!graph_varies(view))
        return DEPUTY_OK;
    analysis a = {region, evidence, shaped, calloc(view->tensor_count, 1)};
    if (!a.marks)
        return fail_memory();
    for (uint32_t i = 0; i < view->input_count; i++)
        a.marks[view->inputs[i]] =
            type_is_float(view->tensors[view->inputs[i]].type) ? VALUES_CHANGE : 0;
    for (const deputy_node *node = view->nodes; node < view->nodes + view->node_count; node++)
        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] != DEPUTY_NO_TENSOR)
                a.marks[node->inputs[i]] |= IS_READ;
    for (uint32_t n = 0; n < view->node_count; n++) {
        deputy_node node = view->nodes[n];
        node.flags |= reads_open_tensor(&a, &node) ? NODE_VARIES : 0;
        out_varies[n] = region->constant[n] ? node.flags & NODE_VARIES : mark_outputs(&a, &node);
    }
    free(a.marks);
    return DEPUTY_OK;
}
