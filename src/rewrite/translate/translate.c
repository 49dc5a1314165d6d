/* Translation runs as a rule over a copy of the graph that claims the new format, so that all that
 * a rule emits is in that format. Only the nodes that it is shown are of the old one. */
#include "rewrite/translate/translate.h"

#include "format/format.h"
#include "rewrite/tflite/folding.h"
#include "rewrite/tflite/integer_ops.h"
#include "rewrite/translate/ops.h"
#include "rewrite/translate/scales.h"

#include <stdlib.h>
#include <string.h>

#define ONNX_OPSET 18 /* It has every op that is needed, and vendors' toolchains read it. */

typedef struct translator {
    translation shared; /* First, since it is what the ops take as their context. */
    const graph *source;
    const char **refusals; /* For each node. */
    bool is_for_file;
} translator;

static bool is_complex(const rewriter *r, int32_t t)
{
    return rule_tensor(r, t)->type == DEPUTY_COMPLEX64;
}

static const char *refuse_tensors(const rewriter *r, const int32_t *list, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const deputy_tensor *t = rule_tensor(r, list[i]);
        if (list[i] == DEPUTY_NO_TENSOR)
            continue;
        if (shape_is_open(&t->shape))
            return "its shapes are not fixed";
        if (!t->bytes && !t->data)
            return "one of its tensors is empty";
        if (t->type == DEPUTY_TYPE_OTHER || t->type == DEPUTY_FLOAT64 ||
            t->type == DEPUTY_BFLOAT16 || (type_bits(t->type) < 8 && !tensor_is_quantized(t)) ||
            (!t->data && tensor_is_quantized(t) && type_bits(t->type) > 16))
            return "the type of one of its tensors has no translation";
    }
    return NULL;
}

static bool translate_op(rewriter *r)
{
    static rewrite_rule *const families[] = {
        translate_window,    translate_product, translate_resize, translate_norm,
        translate_reduction, translate_slice,   translate_move,   translate_elementwise};
    const translator *whole = r->context;
    const translation *t = &whole->shared;
    if (whole->is_for_file && strcmp(r->node->op, "TFLite_Detection_PostProcess") == 0)
        return emit_is_onnx(r) && translate_detection(r);
    if (is_complex(r, r->x) || is_complex(r, r->y))
        return translate_spectrum(r);
    for (size_t i = 0; i < COUNT_OF(families) && !t->refusal && r->x != DEPUTY_NO_TENSOR; i++)
        if (families[i](r))
            return true;
    return false;
}

static bool translate_node(rewriter *r)
{
    translator *t = r->context;
    const deputy_node *node = r->node;
    const char **refusal = &t->refusals[node - r->from->nodes];
    r->info = op_describe(&t->source->view, node);
    r->x = rule_input(node, r->info.data);
    r->opset = emit_is_onnx(r) ? ONNX_OPSET : 1;
    t->shared.first_new = rule_like(r, DEPUTY_NO_TENSOR, SCALAR);
    t->shared.refusal = *refusal;
    if (node->flags & NODE_VARIES)
        translate_refuse(r, "its branches or its shapes depend on the inputs' values");
    if (!t->shared.refusal)
        t->shared.refusal = refuse_tensors(r, node->inputs, node->input_count);
    if (!t->shared.refusal)
        t->shared.refusal = refuse_tensors(r, node->outputs, node->output_count);
    if (!t->shared.refusal && !translate_op(r))
        translate_refuse(r, "the op has no translation");
    for (uint32_t i = 0; i < node->output_count; i++)
        if (rule_reader_count(r, node->outputs[i]) && !t->shared.forms[node->outputs[i]])
            translate_refuse(r, "one of its outputs has no translation");
    *refusal = t->shared.refusal;
    return !*refusal;
}

/* Windows want images in their own order, and so does whatever leads to them in any order. */
static void mark_windows(const graph *g, bool *feeds_a_window)
{
    for (const deputy_node *node = g->nodes + g->view.node_count; node-- > g->nodes;) {
        deputy_op_info info = op_describe(&g->view, node);
        bool takes_any_order = info.traits & DEPUTY_OP_ELEMENTWISE || info.kind == DEPUTY_OP_PAD ||
                               info.kind == DEPUTY_OP_CONCAT || info.kind == DEPUTY_OP_SLICE ||
                               info.kind == DEPUTY_OP_SPLIT || info.kind == DEPUTY_OP_REDUCE_MEAN;
        bool wants = info.window.rank || info.kind == DEPUTY_OP_RESIZE;
        for (uint32_t i = 0; takes_any_order && i < node->output_count; i++)
            wants |= node->outputs[i] != DEPUTY_NO_TENSOR && feeds_a_window[node->outputs[i]];
        for (uint32_t i = 0; wants && i < node->input_count; i++)
            if (node->inputs[i] != DEPUTY_NO_TENSOR)
                feeds_a_window[node->inputs[i]] = true;
    }
}

static deputy_status translate_all(graph *from, bool is_for_file, const char **refusals,
                                   graph_builder *out)
{
    graph *copy = NULL;
    TRY(graph_copy(from, 0, &copy));
    pool scratch = {0};
    translator t = {{.forms = POOL_NEW(&scratch, struct form *, from->view.tensor_count),
                     .feeds_a_window = POOL_NEW(&scratch, bool, from->view.tensor_count)},
                    from,
                    refusals,
                    is_for_file};
    for (uint32_t n = 0; n < from->view.node_count; n++)
        refusals[n] = NULL;
    if (from->view.format == DEPUTY_ONNX)
        translate_read_scales(from, copy, refusals);
    copy->view.format = format_other(from->view.format);
    deputy_status status = scratch.failed ? fail_memory() : graph_finish(copy);
    if (status == DEPUTY_OK) {
        mark_windows(from, t.shared.feeds_a_window);
        status = rule_apply(copy, translate_node, &t, out);
    }
    pool_free(&scratch);
    graph_release(copy);
    return status;
}

deputy_status translate_find_refusals(graph *g, const char **out)
{
    graph_builder unused = {0};
    deputy_status status = translate_all(g, false, out, &unused);
    graph_builder_discard(&unused);
    return status;
}

deputy_status translate_find_part(graph *g, const char **out_refusals, graph **out)
{
    *out = NULL;
    TRY(translate_find_refusals(g, out_refusals));
    return graph_extract_unrefused(g, out_refusals, out);
}

static deputy_status translate(graph *from, void *context, graph_builder *out)
{
    bool is_for_file = context && *(const bool *)context;
    const char **refusals = calloc(from->view.node_count + 1, sizeof *refusals);
    deputy_status status =
        refusals ? translate_all(from, is_for_file, refusals, out) : fail_memory();
    for (uint32_t n = 0; status == DEPUTY_OK && n < from->view.node_count; n++)
        if (refusals[n])
            status = fail(DEPUTY_UNSUPPORTED, "%s \"%s\" cannot be translated to %s: %s",
                          from->nodes[n].op, node_label(&from->view, &from->nodes[n]),
                          format_of(format_other(from->view.format))->name, refusals[n]);
    free(refusals);
    graph *made = status == DEPUTY_OK ? out->graph : NULL;
    for (uint32_t t = 0; made && made->view.format == DEPUTY_ONNX && t < made->view.tensor_count;
         t++)
        made->tensors[t].quantization = (deputy_quantization){0};
    return status;
}

const rewrite_pass translate_pass = {"translation", 2, false, translate};

static deputy_status translate_and_tidy(variant *v, bool is_for_file)
{
    TRY(variant_apply(v, &translate_pass, &is_for_file));
    if (v->graph->view.format != DEPUTY_TFLITE)
        return DEPUTY_OK;
    TRY(variant_apply(v, &folded_epilogues_pass, NULL));
    return variant_apply(v, &integer_ops_pass, NULL);
}

deputy_status translate_variant(variant *v)
{
    return translate_and_tidy(v, false);
}

deputy_status translate_for_file(variant *v)
{
    return translate_and_tidy(v, true);
}
