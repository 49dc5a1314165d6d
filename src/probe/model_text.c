#include "probe/model_text.h"

#include "base/words.h"
#include "format/op_info.h"
#include "format/tflite/ops.h"
#include "probe/operand.h"

#include <stdlib.h>
#include <string.h>

#define MAX_MODEL_TEXT_NODES 192
#define MAX_MODEL_TEXT_TENSORS 640
#define MAX_OPERANDS 8
#define MAX_ATTRIBUTES 12
#define USUAL_OPSET 17

typedef struct builder {
    graph *g;
    tensor_maker maker;
    interval *input_values;
    int32_t activations[MAX_MODEL_TEXT_TENSORS]; /* Each x and y. */
    size_t activation_count;
    int32_t latest;
    bool is_result[MAX_MODEL_TEXT_TENSORS], is_read[MAX_MODEL_TEXT_TENSORS];
} builder;

/* A node on its way into the graph. */
typedef struct draft {
    const char *op;
    int32_t inputs[MAX_OPERANDS], outputs[MAX_OPERANDS];
    deputy_attribute attributes[MAX_ATTRIBUTES + TFLITE_MAX_FIELDS];
    uint32_t input_count, output_count, attribute_count;
} draft;

static deputy_status add_tensor(builder *b, deputy_tensor tensor, int32_t *out)
{
    if (b->g->view.tensor_count == MAX_MODEL_TEXT_TENSORS)
        return fail(DEPUTY_INVALID, "it has too many tensors");
    *out = tensor.index = (int32_t)b->g->view.tensor_count++;
    tensor.name = pool_format(&b->g->pool, "t%d", *out);
    b->g->tensors[*out] = tensor;
    return DEPUTY_OK;
}

static deputy_status add_node(builder *b, const draft *d)
{
    graph *g = b->g;
    if (g->view.node_count == MAX_MODEL_TEXT_NODES)
        return fail(DEPUTY_INVALID, "it has too many nodes");
    int usual_version = g->view.format == DEPUTY_ONNX ? USUAL_OPSET : 1;
    uint32_t n = g->view.node_count++;
    g->nodes[n] = (deputy_node){
        .op = pool_text(&g->pool, d->op),
        .index = (int32_t)n,
        .version = b->maker.model->version ? b->maker.model->version : usual_version,
        .input_count = d->input_count,
        .output_count = d->output_count,
        .attribute_count = d->attribute_count,
        .inputs = pool_copy(&g->pool, d->inputs, sizeof d->inputs),
        .outputs = pool_copy(&g->pool, d->outputs, sizeof d->outputs),
        .attributes = pool_copy(&g->pool, d->attributes, sizeof d->attributes),
    };
    return g->pool.failed ? fail_memory() : DEPUTY_OK;
}

static deputy_status add_attribute(builder *b, draft *d, const char *word)
{
    return word ? attribute_parse(&b->g->pool, word, &d->attributes[d->attribute_count++])
                : fail_memory();
}

/* ---- ONNX's quantisation nodes -------------------------------------------------------------- */

static bool needs_wrapping(const builder *b, int32_t t)
{
    return b->g->view.format == DEPUTY_ONNX && t != DEPUTY_NO_TENSOR &&
           b->g->tensors[t].quantization.count;
}

static deputy_status add_float_twin(builder *b, int32_t t, int32_t *out)
{
    return add_tensor(b, (deputy_tensor){.type = DEPUTY_FLOAT32, .shape = b->g->tensors[t].shape},
                      out);
}

/* Converts a quantised tensor to its float twin, or back. */
static deputy_status add_conversion(builder *b, int32_t from, int32_t to)
{
    bool quantizes = b->g->tensors[to].quantization.count;
    const deputy_tensor *stored = &b->g->tensors[quantizes ? to : from];
    const deputy_quantization *q = &stored->quantization;
    deputy_shape shape = {q->count > 1, {q->count}};
    deputy_tensor scale = {.type = DEPUTY_FLOAT32, .shape = shape, .data = q->scales};
    deputy_tensor zero = {.type = stored->type, .shape = shape};
    scale.bytes = shape_bytes(scale.type, &shape);
    zero.bytes = shape_bytes(zero.type, &shape);
    void *zero_data = pool_array(&b->g->pool, zero.bytes, 1);
    if (!zero_data)
        return fail_memory();
    tensor_convert(&(deputy_tensor){.type = DEPUTY_INT32, .shape = shape}, q->zero_points, &zero,
                   zero_data);
    zero.data = zero_data;
    draft d = {.op = quantizes ? "QuantizeLinear" : "DequantizeLinear",
               .inputs = {from},
               .outputs = {to},
               .input_count = 3,
               .output_count = 1};
    TRY(add_tensor(b, scale, &d.inputs[1]));
    TRY(add_tensor(b, zero, &d.inputs[2]));
    if (q->count > 1)
        TRY(add_attribute(b, &d, pool_format(&b->g->pool, "axis=%d", q->axis)));
    return add_node(b, &d);
}

static deputy_status add_onnx_node(builder *b, const draft *d)
{
    draft inner = *d;
    for (uint32_t i = 0; i < d->input_count; i++) {
        if (!needs_wrapping(b, d->inputs[i]))
            continue;
        TRY(add_float_twin(b, d->inputs[i], &inner.inputs[i]));
        TRY(add_conversion(b, d->inputs[i], inner.inputs[i]));
    }
    for (uint32_t i = 0; i < d->output_count; i++)
        if (needs_wrapping(b, d->outputs[i]))
            TRY(add_float_twin(b, d->outputs[i], &inner.outputs[i]));
    TRY(add_node(b, &inner));
    for (uint32_t i = 0; i < d->output_count; i++)
        if (inner.outputs[i] != d->outputs[i])
            TRY(add_conversion(b, inner.outputs[i], d->outputs[i]));
    return DEPUTY_OK;
}

/* ---- TFLite's options ----------------------------------------------------------------------- */

static bool has_attribute(const draft *d, const char *name)
{
    deputy_node node = {.attributes = d->attributes, .attribute_count = d->attribute_count};
    return node_attribute(&node, name) != NULL;
}

/* A host shows a backend every option, so those that the text leaves out are filled in. */
static deputy_status add_tflite_node(builder *b, draft *d)
{
    const tflite_op *op = tflite_builtin_op(tflite_builtin_code(d->op));
    if (!op)
        return fail(DEPUTY_INVALID, "TFLite has no op %s", d->op);
    for (const tflite_field *f = op->options ? op->options->fields : NULL; f && f->name; f++) {
        if (has_attribute(d, f->name) || f->kind == FIELD_FLOAT || f->kind >= FIELD_TYPE)
            continue;
        bool is_factor = strstr(f->name, "stride_") || strstr(f->name, "_factor") ||
                         strstr(f->name, "_multiplier");
        TRY(add_attribute(b, d, pool_format(&b->g->pool, "%s=%d", f->name, is_factor)));
    }
    return add_node(b, d);
}

/* ---- Reading the text ----------------------------------------------------------------------- */

static deputy_status make_operand(builder *b, const char *word, int32_t *out)
{
    operand o;
    deputy_tensor tensor;
    TRY(operand_parse(word, &o));
    TRY(operand_make_tensor(&b->maker, &o, &tensor));
    TRY(add_tensor(b, tensor, out));
    if (!tensor.data)
        b->activations[b->activation_count++] = *out;
    if (o.letter != 'x')
        return DEPUTY_OK;
    if (b->g->view.input_count == MODEL_TEXT_MAX_PORTS)
        return fail(DEPUTY_INVALID, "it has too many inputs");
    b->input_values[b->g->view.input_count] = o.values;
    b->g->inputs[b->g->view.input_count++] = *out;
    return DEPUTY_OK;
}

static deputy_status add_operand(builder *b, draft *d, const char *word)
{
    int32_t t = DEPUTY_NO_TENSOR;
    size_t number = word[0] == '$' ? strtoul(word + 1, NULL, 10) : SIZE_MAX;
    if (word[0] == '_')
        t = b->latest;
    else if (number < b->activation_count)
        t = b->activations[number];
    else if (word[0] != '-')
        TRY(make_operand(b, word, &t));
    if (word[0] == 'y') {
        b->is_result[t] = true;
        d->outputs[d->output_count++] = t;
        return DEPUTY_OK;
    }
    d->inputs[d->input_count++] = t;
    if (t != DEPUTY_NO_TENSOR && !b->g->tensors[t].data) {
        b->is_read[t] = true;
        b->maker.activation = b->g->tensors[t].quantization;
    }
    return DEPUTY_OK;
}

static deputy_status read_node(builder *b, const char *text, size_t length)
{
    char *rest = pool_format(&b->g->pool, "%.*s", (int)length, text);
    if (!rest)
        return fail_memory();
    draft d = {.op = strtok_r(rest, " ", &rest)};
    for (const char *word; (word = strtok_r(NULL, " ", &rest));) {
        if (d.input_count + d.output_count == MAX_OPERANDS || d.attribute_count == MAX_ATTRIBUTES)
            return fail(DEPUTY_INVALID, "%s has too many words", d.op);
        TRY(strchr(word, '=') ? add_attribute(b, &d, word) : add_operand(b, &d, word));
    }
    if (d.output_count == 0)
        return fail(DEPUTY_INVALID, "a node has no result");
    b->latest = d.outputs[0];
    return b->g->view.format == DEPUTY_ONNX ? add_onnx_node(b, &d) : add_tflite_node(b, &d);
}

static deputy_status read_nodes(builder *b, const char *text)
{
    while (*text) {
        char *after = NULL;
        long repeats = strtol(text, &after, 10);
        text = *after == '*' ? after + 1 : text;
        size_t length = strcspn(text, ";");
        for (long i = 0; i < (*after == '*' ? repeats : 1); i++)
            TRY(read_node(b, text, length));
        text += length + (text[length] == ';');
    }
    return DEPUTY_OK;
}

static deputy_status build(builder *b)
{
    graph *g = b->g;
    g->view.tensor_count = g->view.node_count = g->view.input_count = g->view.output_count = 0;
    TRY(read_nodes(b, b->maker.model->text));
    for (uint32_t t = 0; t < g->view.tensor_count; t++)
        if (b->is_result[t] && !b->is_read[t] && g->view.output_count < MODEL_TEXT_MAX_PORTS)
            g->outputs[g->view.output_count++] = (int32_t)t;
    TRY(graph_finish(g));
    for (uint32_t n = 0; n < g->view.node_count; n++)
        op_annotate(&g->view, &g->nodes[n]);
    return DEPUTY_OK;
}

deputy_status model_text_build(const model_text *r, graph **out,
                               interval out_inputs[MODEL_TEXT_MAX_PORTS])
{
    TRY(graph_create(r->format, MAX_MODEL_TEXT_TENSORS, MAX_MODEL_TEXT_NODES, MODEL_TEXT_MAX_PORTS,
                     MODEL_TEXT_MAX_PORTS, out));
    builder b = {
        .g = *out,
        .maker = {.model = r, .pool = &(*out)->pool, .random = hash_text(HASH_START, r->text).low},
        .input_values = out_inputs,
        .latest = DEPUTY_NO_TENSOR,
    };
    deputy_status status = status_context(build(&b), "the model_text \"%s\"", r->text);
    if (status != DEPUTY_OK) {
        graph_release(*out);
        *out = NULL;
    }
    return status;
}
