#include "rewrite/onnx/opset.h"

#include "base/text.h"
#include "graph/range.h"
#include "rewrite/rule.h"

#include <string.h>

#define OLDEST 7 /* Older ones broadcast in another way. */
#define WANTED 13
#define FIRST_OPSET_WITH_COORDINATES 11
#define MOST_MOVED 3

/* These have only gained types, or attributes whose defaults are the old meaning. */
static const char unchanged[] =
    " Abs Add And ArgMax ArgMin AveragePool Cast Ceil Concat Constant ConstantOfShape Conv "
    "ConvInteger ConvTranspose Cos CumSum DepthToSpace DequantizeLinear Div DynamicQuantizeLinear "
    "Einsum Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gemm "
    "GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GRU HardSigmoid Identity "
    "InstanceNormalization LeakyRelu Less LessOrEqual Log LpNormalization LRN LSTM MatMul "
    "MatMulInteger Max MaxPool Mean Min Mod Mul Neg NonMaxSuppression NonZero Not OneHot Or Pow "
    "PRelu QLinearConv QLinearMatMul QuantizeLinear Range Reciprocal ReduceL1 ReduceL2 ReduceMax "
    "ReduceMean ReduceMin ReduceProd Relu Reshape RNN Round ScatterElements ScatterND Selu Shape "
    "Sigmoid Sign Sin Size Softplus Softsign SpaceToDepth Sqrt Sub Sum Tanh Tile Transpose Where ";

/* Attributes that have become the inputs after the first, in this order. */
static const struct moved {
    const char *op, *names[MOST_MOVED];
} moved[] = {
    {"Clip", {"min", "max"}}, {"Pad", {"pads", "value"}},
    {"ReduceSum", {"axes"}},  {"Slice", {"starts", "ends", "axes"}},
    {"Split", {"split"}},     {"Squeeze", {"axes"}},
    {"TopK", {"k"}},          {"Unsqueeze", {"axes"}},
};

/* Takes an attribute off a node whose list is its own, and gives it. Its name is NULL if absent. */
static deputy_attribute take_attribute(deputy_node *node, const char *name)
{
    deputy_attribute *found = name ? (deputy_attribute *)node_attribute(node, name) : NULL;
    deputy_attribute taken = found ? *found : (deputy_attribute){0};
    if (found)
        *found = node->attributes[--node->attribute_count];
    return taken;
}

static void move_to_inputs(rewriter *r, const struct moved *list, deputy_node *node,
                           int32_t *inputs)
{
    for (uint32_t i = 0; i < MOST_MOVED; i++) {
        deputy_attribute a = take_attribute(node, list->names[i]);
        if (!a.name)
            continue;
        inputs[1 + i] =
            a.kind == DEPUTY_ATTRIBUTE_FLOAT
                ? rule_scalar(r, rule_tensor(r, inputs[0])->type, *(const float *)a.values)
                : rule_indices(r, SHAPE((int64_t)a.count), a.values);
        node->input_count = 2 + i;
    }
}

/* The old op takes all the axes from one on as a single one, so only one of them may be long. */
static bool respell_softmax(rewriter *r, deputy_node *node)
{
    const deputy_shape *shape = &rule_tensor(r, r->x)->shape;
    int64_t first = node_int(node, "axis", 1), *axis = POOL_NEW(&r->scratch, int64_t, 1);
    first += first < 0 ? shape->rank : 0;
    if (!axis || first < 0 || first >= shape->rank)
        return false;
    uint32_t long_axes = 0;
    for (int64_t d = *axis = first; d < shape->rank; d++) {
        bool is_long = shape->dims[d] != 1 || tensor_varies(rule_tensor(r, r->x));
        *axis = is_long ? d : *axis;
        long_axes += is_long;
    }
    *node = rule_with_attributes(r, node, ATTRIBUTES(ATTRIBUTE("axis", INT, 1, axis)));
    return long_axes <= 1;
}

/* An empty list used to stand for one that is left out. */
static bool respell_resize(rewriter *r, const deputy_node *node, int32_t *inputs)
{
    for (uint32_t i = 1; i < node->input_count; i++)
        if (rule_tensor(r, inputs[i])->shape.rank == 1 && !rule_tensor(r, inputs[i])->shape.dims[0])
            inputs[i] = DEPUTY_NO_TENSOR;
    return strcmp(node_text(node, "coordinate_transformation_mode", ""), "tf_half_pixel_for_nn") !=
           0;
}

/* Engines differ on what the old ops do when they shrink. */
static bool respell_upsample(rewriter *r, deputy_node *node, int32_t *inputs)
{
    deputy_attribute listed = take_attribute(node, "scales");
    inputs[2] = listed.name
                    ? rule_add_tensor(r, (deputy_tensor){.type = DEPUTY_FLOAT32,
                                                         .shape = SHAPE((int64_t)listed.count),
                                                         .data = listed.values})
                    : inputs[1];
    inputs[1] = DEPUTY_NO_TENSOR;
    const double *scales = rule_values(r, inputs[2]);
    bool grows = scales || rule_is(node, "Upsample");
    for (size_t i = 0; scales && i < tensor_value_count(rule_tensor(r, inputs[2])); i++)
        grows &= scales[i] >= 1;
    *node = rule_with_attributes(
        r, node,
        ATTRIBUTES(TEXT_ATTRIBUTE("coordinate_transformation_mode", "asymmetric"),
                   TEXT_ATTRIBUTE("nearest_mode", "floor")));
    node->op = "Resize";
    node->input_count = 3;
    return grows;
}

/* The old mask was of floats. */
static bool respell_dropout(const rewriter *r, deputy_node *node)
{
    take_attribute(node, "ratio");
    bool is_mask_read = node->output_count > 1 && node->outputs[1] != DEPUTY_NO_TENSOR &&
                        rule_reader_count(r, node->outputs[1]);
    node->output_count = 1;
    return !is_mask_read;
}

static bool respell(rewriter *r, deputy_node *node, int32_t *inputs)
{
    for (const struct moved *list = moved; list < moved + COUNT_OF(moved); list++) {
        if (rule_is(node, list->op)) {
            move_to_inputs(r, list, node, inputs);
            return true;
        }
    }
    if (rule_is(node, "Softmax") || rule_is(node, "LogSoftmax"))
        return respell_softmax(r, node);
    if (rule_is(node, "Resize") && node->version >= FIRST_OPSET_WITH_COORDINATES)
        return respell_resize(r, node, inputs);
    if (rule_is(node, "Resize") || rule_is(node, "Upsample"))
        return respell_upsample(r, node, inputs);
    if (rule_is(node, "Dropout"))
        return respell_dropout(r, node);
    if (rule_is(node, "BatchNormalization")) {
        take_attribute(node, "spatial");
        return node_int(r->node, "spatial", 1);
    }
    char word[64];
    return strstr(unchanged, text_format(word, sizeof word, " %s ", node->op));
}

static bool raise_node(rewriter *r)
{
    bool *is_possible = r->context;
    if (r->node->domain[0] || r->opset < OLDEST || r->opset >= WANTED)
        return false;
    deputy_node node = rule_with_attributes(r, r->node, NO_ATTRIBUTES);
    int32_t *inputs = POOL_NEW(&r->scratch, int32_t, node.input_count + 1 + MOST_MOVED);
    if (r->scratch.failed)
        return false;
    for (uint32_t i = 0; i < node.input_count + 1 + MOST_MOVED; i++)
        inputs[i] = rule_input(r->node, (int32_t)i);
    node.inputs = inputs;
    *is_possible &= respell(r, &node, inputs);
    node.version = WANTED;
    rule_add_node(r, &node);
    return true;
}

static deputy_status raise_opset(graph *from, void *context, graph_builder *out)
{
    (void)context;
    bool is_possible = true;
    if (from->view.format == DEPUTY_ONNX)
        TRY(rule_apply(from, raise_node, &is_possible, out));
    if (!is_possible)
        graph_builder_discard(out);
    return DEPUTY_OK;
}

const rewrite_pass opset_13_pass = {"opset 13", 1, false, raise_opset};
