/* A pass drafts its nodes first, since only at the end is it known which of them are still read. */
#include "rewrite/rule.h"

#include "format/onnx/onnx.h"

#include <string.h>

#define DEFAULT_OPSET 13

typedef struct draft {
    deputy_node node;
    int32_t origin;
    bool is_kept, is_live;
} draft;

typedef struct rule_state {
    graph_builder *builder; /* It has the tensors. */
    draft *drafts;
    size_t count, room;
    int32_t shown; /* The node that is being shown. A rule may point `node` at another. */
    size_t first;  /* The first draft for it. */
    /* For each old tensor. */
    uint32_t *reader_count;
    int32_t *last_reader;
    bool *is_output;
} rule_state;

static bool is_old(const rewriter *r, int32_t t)
{
    return (uint32_t)t < r->from->view.tensor_count;
}

/* ---- Looking at the old graph --------------------------------------------------------------- */

bool rule_is(const deputy_node *node, const char *op)
{
    return node && !(node->flags & DEPUTY_NODE_CUSTOM) && !node->domain[0] &&
           strcmp(node->op, op) == 0;
}

int32_t rule_input(const deputy_node *node, int32_t i)
{
    return node && (uint32_t)i < node->input_count ? node->inputs[i] : DEPUTY_NO_TENSOR;
}

const deputy_tensor *rule_tensor(const rewriter *r, int32_t t)
{
    static const deputy_tensor none = {.name = ""};
    const deputy_graph *view = &r->state->builder->graph->view;
    return (uint32_t)t < view->tensor_count ? &view->tensors[t] : &none;
}

const deputy_node *rule_producer(const rewriter *r, int32_t t)
{
    int32_t n = is_old(r, t) ? r->from->producer[t] : NO_NODE;
    return n == NO_NODE ? NULL : &r->from->nodes[n];
}

uint32_t rule_reader_count(const rewriter *r, int32_t t)
{
    return is_old(r, t) ? r->state->reader_count[t] : 0;
}

bool rule_is_output(const rewriter *r, int32_t t)
{
    return is_old(r, t) && r->state->is_output[t];
}

const deputy_node *rule_sole_reader(const rewriter *r, int32_t t)
{
    bool has_one = rule_reader_count(r, t) == 1 && !rule_is_output(r, t);
    return has_one ? &r->from->nodes[r->state->last_reader[t]] : NULL;
}

bool rule_are_alike(const rewriter *r, int32_t a, int32_t b)
{
    return tensor_same_quantization(rule_tensor(r, a), rule_tensor(r, b));
}

double *rule_values(rewriter *r, int32_t t)
{
    return rule_read(r, rule_tensor(r, t));
}

double *rule_read(rewriter *r, const deputy_tensor *tensor)
{
    if (!tensor->data || tensor->bytes != shape_bytes(tensor->type, &tensor->shape))
        return NULL;
    double *values = POOL_NEW(&r->scratch, double, tensor_value_count(tensor));
    if (values)
        tensor_read(tensor, tensor->data, 0, tensor_value_count(tensor), values);
    return values;
}

/* ---- New tensors ---------------------------------------------------------------------------- */

int32_t rule_add_tensor(rewriter *r, deputy_tensor tensor)
{
    tensor.index = -1;
    tensor.bytes = shape_bytes(tensor.type, &tensor.shape);
    return graph_builder_add_tensor(r->state->builder, &tensor);
}

int32_t rule_like(rewriter *r, int32_t t, deputy_shape shape)
{
    const deputy_tensor *like = rule_tensor(r, t);
    return rule_add_tensor(
        r, (deputy_tensor){.type = like->type, .shape = shape, .quantization = like->quantization});
}

int32_t rule_retyped(rewriter *r, int32_t t, deputy_type type)
{
    return rule_add_tensor(r, (deputy_tensor){.type = type, .shape = rule_tensor(r, t)->shape});
}

/* Adds a constant whose values the caller then writes in place. */
static int32_t add_blank(rewriter *r, deputy_tensor tensor, void **out_data)
{
    graph *g = r->state->builder->graph;
    tensor.data = NULL;
    int32_t t = rule_add_tensor(r, tensor);
    *out_data = t == DEPUTY_NO_TENSOR ? NULL : pool_array(&g->pool, g->tensors[t].bytes, 1);
    if (*out_data)
        g->tensors[t].data = *out_data;
    return t;
}

int32_t rule_constant(rewriter *r, deputy_tensor tensor, const double *values)
{
    void *data = NULL;
    int32_t t = values ? add_blank(r, tensor, &data) : DEPUTY_NO_TENSOR;
    if (data)
        tensor_write(rule_tensor(r, t), data, 0, tensor_value_count(rule_tensor(r, t)), values);
    return t;
}

int32_t rule_scalar(rewriter *r, deputy_type type, double value)
{
    return rule_constant(r, (deputy_tensor){.type = type}, &value);
}

int32_t rule_indices(rewriter *r, deputy_shape shape, const int64_t *values)
{
    if (r->from->view.format == DEPUTY_ONNX)
        return rule_add_tensor(
            r, (deputy_tensor){.type = DEPUTY_INT64, .shape = shape, .data = values});
    void *data = NULL;
    int32_t t = add_blank(r, (deputy_tensor){.type = DEPUTY_INT32, .shape = shape}, &data);
    for (size_t i = 0; data && i < shape_elements(&shape); i++)
        ((int32_t *)data)[i] = (int32_t)values[i];
    return t;
}

/* ---- New ops -------------------------------------------------------------------------------- */

static void add_draft(rewriter *r, deputy_node node, bool is_kept)
{
    rule_state *s = r->state;
    if (s->count == s->room) {
        draft *larger = POOL_NEW(&r->scratch, draft, 2 * s->room + r->from->view.node_count);
        if (!larger)
            return;
        if (s->count)
            memcpy(larger, s->drafts, s->count * sizeof *larger);
        s->drafts = larger;
        s->room = 2 * s->room + r->from->view.node_count;
    }
    if (!r->scratch.failed)
        s->drafts[s->count++] = (draft){node, s->shown, is_kept, false};
}

void rule_add_node(rewriter *r, const deputy_node *node)
{
    add_draft(r, graph_builder_copy_node(&r->scratch, node), false);
}

int32_t rule_opset_of(const graph *g, const char *domain)
{
    for (const deputy_node *node = g->nodes; node < g->nodes + g->view.node_count; node++) {
        const deputy_attribute *of_bodies = node_attribute(node, ONNX_BODY_OPSETS);
        if (strcmp(node->domain, domain) == 0)
            return node->version;
        if (!domain[0] && of_bodies && of_bodies->count && *(const int64_t *)of_bodies->values)
            return (int32_t) * (const int64_t *)of_bodies->values;
    }
    return domain[0] ? 1 : DEFAULT_OPSET;
}

int32_t rule_op(rewriter *r, const char *op, tensor_list inputs, int32_t output,
                attribute_list attributes)
{
    deputy_node node = {.op = op, .version = r->opset};
    const char *colon = strchr(op, ':');
    if (colon) {
        node.op = colon + 1;
        node.domain = pool_format(&r->scratch, "%.*s", (int)(colon - op), op);
        node.version = node.domain ? rule_opset_of(r->from, node.domain) : 0;
    }
    node.name = r->node->name;
    node.index = r->node->index;
    return rule_op_like(r, &node, inputs, output, attributes);
}

deputy_node rule_with_attributes(rewriter *r, const deputy_node *node, attribute_list changes)
{
    deputy_node made = *node;
    deputy_attribute *all =
        POOL_NEW(&r->scratch, deputy_attribute, node->attribute_count + changes.count);
    if (!all)
        return made;
    made.attributes = all;
    for (uint32_t i = 0; i < node->attribute_count; i++)
        all[i] = node->attributes[i];
    for (uint32_t i = 0; i < changes.count; i++) {
        const deputy_attribute *old = node_attribute(&made, changes.items[i].name);
        all[old ? (uint32_t)(old - all) : made.attribute_count++] = changes.items[i];
    }
    return made;
}

int32_t rule_op_like(rewriter *r, const deputy_node *node, tensor_list inputs, int32_t output,
                     attribute_list changes)
{
    deputy_node made = rule_with_attributes(r, node, changes);
    made.inputs = inputs.items;
    made.input_count = inputs.count;
    made.outputs = &output;
    made.output_count = 1;
    rule_add_node(r, &made);
    return output;
}

static bool replace(const int32_t *list, uint32_t count, int32_t old, int32_t replacement)
{
    bool has_found = false;
    for (uint32_t i = 0; i < count; i++) {
        if (list[i] == old) {
            ((int32_t *)list)[i] = replacement; /* The lists of a new draft are its own. */
            has_found = true;
        }
    }
    return has_found;
}

bool rule_bind(rewriter *r, int32_t output, int32_t t)
{
    rule_state *s = r->state;
    bool is_renamed = t == output;
    for (size_t d = s->first; d < s->count && t != output && !is_old(r, t); d++) {
        const deputy_node *node = &s->drafts[d].node;
        if (is_renamed)
            replace(node->inputs, node->input_count, t, output);
        is_renamed |= replace(node->outputs, node->output_count, t, output);
    }
    if (is_renamed)
        return true;
    const deputy_shape *shape = &rule_tensor(r, output)->shape;
    if (r->from->view.format == DEPUTY_ONNX)
        rule_op(r, "Identity", TENSORS(t), output, NO_ATTRIBUTES);
    else
        rule_op(r, "RESHAPE", TENSORS(t, rule_indices(r, SHAPE(shape->rank), shape->dims)), output,
                NO_ATTRIBUTES);
    return true;
}

bool rule_result(rewriter *r, int32_t t)
{
    return rule_bind(r, r->y, t);
}

/* ---- From drafts to the graph --------------------------------------------------------------- */

static void mark_live(rewriter *r, bool *is_read)
{
    for (uint32_t i = 0; i < r->from->view.output_count; i++)
        is_read[r->from->outputs[i]] = true;
    for (draft *d = r->state->drafts + r->state->count; d-- > r->state->drafts;) {
        for (uint32_t i = 0; i < d->node.output_count; i++)
            d->is_live |= d->node.outputs[i] != DEPUTY_NO_TENSOR && is_read[d->node.outputs[i]];
        for (uint32_t i = 0; d->is_live && i < d->node.input_count; i++)
            if (d->node.inputs[i] != DEPUTY_NO_TENSOR)
                is_read[d->node.inputs[i]] = true;
    }
}

/* Links each old node of which nothing is left into the list of the node that does its work now.
 * A list starts at that node, and goes on through `next` until NO_NODE. */
static void link_dropped(const rewriter *r, int32_t *heir, int32_t *next)
{
    const rule_state *s = r->state;
    for (uint32_t n = 0; n < r->from->view.node_count; n++)
        heir[n] = next[n] = NO_NODE;
    for (const draft *d = s->drafts; d < s->drafts + s->count; d++)
        if (d->is_live)
            heir[d->origin] = d->origin;
    for (int32_t n = (int32_t)r->from->view.node_count; n-- > 0;) {
        const deputy_node *node = &r->from->nodes[n];
        for (uint32_t i = 0; i < node->output_count && heir[n] == NO_NODE; i++)
            if (node->outputs[i] != DEPUTY_NO_TENSOR && s->last_reader[node->outputs[i]] != NO_NODE)
                heir[n] = heir[s->last_reader[node->outputs[i]]];
        if (heir[n] != NO_NODE && heir[n] != n) {
            next[n] = next[heir[n]];
            next[heir[n]] = n;
        }
    }
}

/* New tensors are numbered as the nodes use them, so that a graph's hash does not depend on the
 * order in which a compiler evaluates a rule's arguments. */
typedef struct numbering {
    const deputy_tensor *made;
    int32_t *moved_to; /* 0 until the tensor is first used. */
    int32_t next;
} numbering;

static void renumber(rewriter *r, numbering *n, const int32_t *list, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        int32_t t = list[i];
        if (t == DEPUTY_NO_TENSOR || is_old(r, t))
            continue;
        if (!n->moved_to[t])
            r->state->builder->graph->tensors[n->moved_to[t] = n->next++] = n->made[t];
        ((int32_t *)list)[i] = n->moved_to[t];
    }
}

static deputy_status build(rewriter *r)
{
    rule_state *s = r->state;
    graph *g = s->builder->graph;
    pool *p = &r->scratch;
    bool *is_read = POOL_NEW(p, bool, g->view.tensor_count);
    int32_t *next = POOL_NEW(p, int32_t, r->from->view.node_count);
    int32_t *origins = POOL_NEW(p, int32_t, r->from->view.node_count);
    numbering numbers = {pool_copy(p, g->tensors, g->view.tensor_count * sizeof *g->tensors),
                         POOL_NEW(p, int32_t, g->view.tensor_count),
                         (int32_t)r->from->view.tensor_count};
    if (p->failed || g->pool.failed)
        return fail_memory();
    mark_live(r, is_read);
    link_dropped(r, origins, next);
    for (const draft *d = s->drafts; d < s->drafts + s->count; d++) {
        if (!d->is_live)
            continue;
        uint32_t count = 0;
        for (int32_t n = d->origin; n != NO_NODE; n = next[n])
            origins[count++] = n;
        renumber(r, &numbers, d->node.inputs, d->node.input_count);
        renumber(r, &numbers, d->node.outputs, d->node.output_count);
        if (d->is_kept && count == 1)
            graph_builder_keep_node(s->builder, &d->node, d->origin);
        else
            graph_builder_add_node(s->builder, &d->node, origins, count);
    }
    return DEPUTY_OK;
}

static deputy_status count_readers(rewriter *r)
{
    rule_state *s = r->state;
    const deputy_graph *view = &r->from->view;
    s->reader_count = POOL_NEW(&r->scratch, uint32_t, view->tensor_count);
    s->last_reader = POOL_NEW(&r->scratch, int32_t, view->tensor_count);
    s->is_output = POOL_NEW(&r->scratch, bool, view->tensor_count);
    if (r->scratch.failed)
        return fail_memory();
    for (uint32_t t = 0; t < view->tensor_count; t++)
        s->last_reader[t] = NO_NODE;
    for (uint32_t n = 0; n < view->node_count; n++) {
        for (uint32_t i = 0; i < view->nodes[n].input_count; i++) {
            int32_t t = view->nodes[n].inputs[i];
            if (t == DEPUTY_NO_TENSOR)
                continue;
            s->reader_count[t]++;
            s->last_reader[t] = (int32_t)n;
        }
    }
    for (uint32_t i = 0; i < view->output_count; i++) {
        s->reader_count[view->outputs[i]]++;
        s->is_output[view->outputs[i]] = true;
    }
    return DEPUTY_OK;
}

static bool show_nodes(rewriter *r, rewrite_rule *rule, bool is_a_probe)
{
    const graph *from = r->from;
    bool has_changed = false;
    for (uint32_t n = 0; n < from->view.node_count; n++) {
        r->node = &from->nodes[r->state->shown = (int32_t)n];
        r->info = op_describe(&from->view, r->node);
        r->x = rule_input(r->node, r->info.data);
        r->y = r->node->output_count ? r->node->outputs[0] : DEPUTY_NO_TENSOR;
        r->state->first = r->state->count;
        if (rule(r)) {
            has_changed = true;
        } else {
            r->state->count = r->state->first;
            add_draft(r, from->nodes[n], true);
        }
        if (has_changed && is_a_probe)
            break;
    }
    return has_changed;
}

deputy_status rule_apply(graph *from, rewrite_rule *rule, void *context, graph_builder *out)
{
    bool is_a_probe = out->is_a_probe;
    TRY(graph_builder_open(out, from));
    rewriter r = {.from = from,
                  .opset = from->view.format == DEPUTY_ONNX ? rule_opset_of(from, "") : 1,
                  .context = context,
                  .state = &(rule_state){.builder = out}};
    deputy_status status = count_readers(&r);
    if (status == DEPUTY_OK && (show_nodes(&r, rule, is_a_probe) || r.scratch.failed))
        status = is_a_probe ? DEPUTY_OK : build(&r);
    else
        graph_builder_discard(out);
    pool_free(&r.scratch);
    return status;
}
