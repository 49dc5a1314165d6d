#include "rewrite/quantize/quantizer.h"

#include "format/op_info.h"
#include "rewrite/rule.h"

/* A last layer with less of the work than this stays in float, unless its result can. */
#define CHEAP_SHARE 0.03
#define LEAST_WEIGHTS_ALONE 4096 /* Fewer are not worth a scale for each call. */

static bool is_real(const deputy_tensor *tensor)
{
    return tensor && (tensor->type == DEPUTY_FLOAT32 || tensor->type == DEPUTY_FLOAT16);
}

int32_t quantizer_float_constant(const graph *g, int32_t t)
{
    const deputy_node *from =
        t == DEPUTY_NO_TENSOR || g->producer[t] == NO_NODE ? NULL : &g->nodes[g->producer[t]];
    if (rule_is(from, "DEQUANTIZE") || (rule_is(from, "Cast") && is_real(&g->tensors[t])))
        t = rule_input(from, 0);
    if (t == DEPUTY_NO_TENSOR)
        return t;
    const deputy_tensor *tensor = &g->tensors[t];
    bool is_whole = is_real(tensor) && tensor->data && tensor->bytes &&
                    tensor->bytes == shape_bytes(tensor->type, &tensor->shape);
    return is_whole ? t : DEPUTY_NO_TENSOR;
}

static bool is_constant_input(const graph *g, const deputy_node *node, int32_t i)
{
    return quantizer_float_constant(g, rule_input(node, i)) != DEPUTY_NO_TENSOR;
}

static bool has_plain_weights(const graph *g, const deputy_node *node, const deputy_op_info *info)
{
    if (!is_constant_input(g, node, info->weights) || is_constant_input(g, node, info->data) ||
        (info->bias != DEPUTY_NO_INPUT && !is_constant_input(g, node, info->bias)))
        return false;
    const deputy_tensor *weights = node_input(&g->view, node, info->weights);
    const deputy_tensor *bias = node_input(&g->view, node, info->bias);
    if (rule_is(node, "Gemm"))
        return node_float(node, "alpha", 1) == 1 && node_float(node, "beta", 1) == 1 &&
               !node_int(node, "transA", 0) && weights->shape.rank == 2 &&
               (!bias ||
                (tensor_length(bias, -1) == (int64_t)tensor_value_count(bias) &&
                 tensor_length(bias, -1) == tensor_length(weights, !node_int(node, "transB", 0))));
    if (rule_is(node, "MatMul") || rule_is(node, "FULLY_CONNECTED"))
        return weights->shape.rank == 2 && !node_int(node, "weights_format", 0);
    bool is_grouped_back = info->kind == DEPUTY_OP_TRANSPOSE_CONV && info->window.groups != 1;
    return info->window.rank >= 1 && info->window.rank <= 2 && info->window.groups >= 1 &&
           !is_grouped_back && !rule_is(node, "DeformConv");
}

static bool is_divided_safely(const graph *g, const deputy_node *node)
{
    double divisor = 0;
    int32_t t = quantizer_float_constant(g, rule_input(node, 1));
    if (t != DEPUTY_NO_TENSOR && tensor_value_count(&g->tensors[t]) == 1)
        tensor_read(&g->tensors[t], g->tensors[t].data, 0, 1, &divisor);
    return divisor != 0 && !is_constant_input(g, node, 0);
}

static int8_role role_by_kind(const graph *g, const deputy_node *node, const deputy_op_info *info)
{
    switch (info->kind) {
    case DEPUTY_OP_CONV:
    case DEPUTY_OP_DEPTHWISE_CONV:
    case DEPUTY_OP_TRANSPOSE_CONV:
    case DEPUTY_OP_DENSE:
        return has_plain_weights(g, node, info) ? INT8_WEIGHTED : INT8_NONE;
    case DEPUTY_OP_MATMUL:
        return has_plain_weights(g, node, info) ? INT8_WEIGHTED : INT8_MIXES;
    case DEPUTY_OP_DIV:
        return is_divided_safely(g, node) ? INT8_JOINS : INT8_NONE;
    case DEPUTY_OP_ADD:
    case DEPUTY_OP_SUB:
    case DEPUTY_OP_MUL:
        return node->input_count == 2 ? INT8_JOINS : INT8_NONE;
    case DEPUTY_OP_RELU:
    case DEPUTY_OP_CLIP:
        return INT8_CLAMPS;
    case DEPUTY_OP_SIGMOID:
    case DEPUTY_OP_TANH:
    case DEPUTY_OP_HARD_SWISH:
    case DEPUTY_OP_GELU:
    case DEPUTY_OP_LEAKY_RELU:
    case DEPUTY_OP_REDUCE_MEAN:
        return INT8_MAPS;
    case DEPUTY_OP_SOFTMAX:
    case DEPUTY_OP_REDUCE_SUM:
        return INT8_MIXES;
    default:
        return info->traits & (DEPUTY_OP_MOVES_DATA | DEPUTY_OP_KEEPS_SCALE) ? INT8_PASSES
               : rule_is(node, "HardSigmoid")                                ? INT8_MAPS
                                                                             : INT8_NONE;
    }
}

int8_role quantizer_role(const graph *g, const deputy_node *node)
{
    deputy_op_info info = op_describe(&g->view, node);
    if (!rule_is(node, node->op) || node->flags & NODE_VARIES || g->constant[node - g->nodes] ||
        node->output_count != 1 || !is_real(node_output(&g->view, node, 0)) ||
        !is_real(node_input(&g->view, node, info.data)) || info.traits & DEPUTY_OP_DISCRETE ||
        info.activation > DEPUTY_ACTIVATION_RELU6)
        return INT8_NONE;
    return role_by_kind(g, node, &info);
}

bool quantizer_is_operand(const graph *g, const deputy_node *node, uint32_t i)
{
    deputy_op_info info = op_describe(&g->view, node);
    int32_t steps = (int32_t)i - info.data;
    bool is_data =
        steps >= 0 && steps % info.data_step == 0 && steps / info.data_step < info.data_count;
    bool is_factor = (int32_t)i == info.weights && quantizer_role(g, node) != INT8_WEIGHTED;
    return (is_data || is_factor) && is_real(node_input(&g->view, node, (int32_t)i));
}

/* ---- Choosing the forms --------------------------------------------------------------------- */

typedef struct choice {
    const graph *g;
    const quantize_scheme *scheme;
    struct tensor_forms *forms;
    /* For each tensor. */
    bool *leads_to_layer; /* A convolution, or a layer that is fully int8, is computed from it. */
    bool *is_rounded;     /* It exists in int8 whatever else is chosen. */
    double all_macs;
} choice;

static int8_form form_of_layer(const choice *c, const deputy_node *node)
{
    deputy_op_info info = op_describe(&c->g->view, node);
    size_t weights = tensor_value_count(node_input(&c->g->view, node, info.weights));
    if (!info.window.rank && c->scheme->dense != DENSE_STATIC)
        return weights >= LEAST_WEIGHTS_ALONE ? FORM_INT8_WEIGHTS : FORM_FLOAT;
    bool is_cheap_end = c->scheme->is_sparing && !c->scheme->has_float_results &&
                        !c->leads_to_layer[node->outputs[0]] &&
                        (double)node->macs < CHEAP_SHARE * c->all_macs;
    return is_cheap_end ? FORM_FLOAT : FORM_INT8;
}

/* Whether a weighted layer follows decides the form of the last ones, so this goes backwards. */
static bool choose_layers(choice *c)
{
    const graph *g = c->g;
    bool any = false;
    for (const deputy_node *node = g->nodes + g->view.node_count; node-- > g->nodes;) {
        bool is_layer = quantizer_role(g, node) == INT8_WEIGHTED, leads = false;
        int8_form form = is_layer ? form_of_layer(c, node) : FORM_FLOAT;
        any |= form != FORM_FLOAT;
        if (is_layer)
            c->forms[node->outputs[0]] = (struct tensor_forms){form, form};
        if (form == FORM_INT8)
            c->is_rounded[node->inputs[op_describe(&g->view, node).data]] = true;
        for (uint32_t i = 0; i < node->output_count; i++)
            leads |= node->outputs[i] != DEPUTY_NO_TENSOR && c->leads_to_layer[node->outputs[i]];
        leads |= form == FORM_INT8 || (is_layer && op_describe(&g->view, node).window.rank);
        for (uint32_t i = 0; leads && i < node->input_count; i++)
            if (node->inputs[i] != DEPUTY_NO_TENSOR)
                c->leads_to_layer[node->inputs[i]] = true;
    }
    return any;
}

/* The one operand that is no constant, or DEPUTY_NO_TENSOR if there are several. */
static int32_t sole_operand(const graph *g, const deputy_node *node)
{
    int32_t found = DEPUTY_NO_TENSOR;
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (!quantizer_is_operand(g, node, i) || is_constant_input(g, node, (int32_t)i))
            continue;
        if (found != DEPUTY_NO_TENSOR)
            return DEPUTY_NO_TENSOR;
        found = node->inputs[i];
    }
    return found;
}

static bool spares_conversions(const choice *c, const deputy_node *node, int8_role role)
{
    deputy_op_info info = op_describe(&c->g->view, node);
    /* An engine that has float results applies these to them before it rounds, at no cost. */
    bool is_epilogue = info.traits & DEPUTY_OP_ELEMENTWISE && role != INT8_CLAMPS &&
                       (info.kind != DEPUTY_OP_ADD || sole_operand(c->g, node) != DEPUTY_NO_TENSOR);
    if (role == INT8_MIXES || (is_epilogue && c->scheme->has_float_results) ||
        !(c->leads_to_layer[node->outputs[0]] || role == INT8_CLAMPS))
        return false;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (quantizer_is_operand(c->g, node, i) && !is_constant_input(c->g, node, (int32_t)i) &&
            !c->is_rounded[node->inputs[i]])
            return false;
    return true;
}

static void choose_the_rest(choice *c)
{
    const graph *g = c->g;
    for (const deputy_node *node = g->nodes; node < g->nodes + g->view.node_count; node++) {
        int8_role role = quantizer_role(g, node);
        if (role == INT8_NONE)
            continue;
        struct tensor_forms *forms = &c->forms[node->outputs[0]];
        if (role != INT8_WEIGHTED && (!c->scheme->is_sparing || spares_conversions(c, node, role)))
            forms->own = FORM_INT8;
        int32_t x =
            role == INT8_JOINS || role == INT8_CLAMPS ? sole_operand(g, node) : DEPUTY_NO_TENSOR;
        if (x != DEPUTY_NO_TENSOR)
            forms->of_layer = c->forms[x].of_layer;
        c->is_rounded[node->outputs[0]] |= forms->own == FORM_INT8;
    }
}

quantizer *quantizer_create(pool *p, const calibration *c, quantize_scheme scheme, uint32_t bit)
{
    const deputy_graph *view = &c->graph->view;
    choice made = {c->graph,
                   &scheme,
                   POOL_NEW(p, struct tensor_forms, view->tensor_count),
                   POOL_NEW(p, bool, view->tensor_count),
                   POOL_NEW(p, bool, view->tensor_count),
                   0};
    for (uint32_t n = 0; n < view->node_count; n++)
        made.all_macs += (double)view->nodes[n].macs;
    if (p->failed || !choose_layers(&made))
        return NULL;
    choose_the_rest(&made);
    return pool_copy(p, &(quantizer){c, c->stays_float, bit, scheme, made.forms},
                     sizeof(quantizer));
}

bool quantizer_could_take(const quantizer *q, const deputy_node *node)
{
    return node->output_count == 1 && node->outputs[0] != DEPUTY_NO_TENSOR &&
           q->forms[node->outputs[0]].own != FORM_FLOAT;
}

int8_form quantizer_form(const quantizer *q, const graph *g, const deputy_node *node)
{
    int8_role role = q && q->calibration->sample_count ? quantizer_role(g, node) : INT8_NONE;
    int32_t y =
        role ? calibration_find(q->calibration, &g->tensors[node->outputs[0]]) : DEPUTY_NO_TENSOR;
    if (y == DEPUTY_NO_TENSOR || q->stays_float[y] & q->bit)
        return FORM_FLOAT;
    int8_form form = role == INT8_WEIGHTED ? q->forms[y].of_layer : q->forms[y].own;
    if (form == FORM_INT8_WEIGHTS)
        return role == INT8_WEIGHTED ? form : FORM_FLOAT;
    bool is_known = calibration_range(q->calibration, &g->tensors[node->outputs[0]]);
    for (uint32_t i = 0; form == FORM_INT8 && i < node->input_count; i++)
        if (quantizer_is_operand(g, node, i) && !is_constant_input(g, node, (int32_t)i))
            is_known &= calibration_range(q->calibration, &g->tensors[node->inputs[i]]) != NULL;
    return is_known ? form : FORM_FLOAT;
}
