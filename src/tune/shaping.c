/* A region for one set of input shapes. Only the CPU engine can tell the inner ones. */
#include "tune/tuning.h"

#include "format/format.h"
#include "format/tflite/sparse.h"

#include <stdlib.h>
#include <string.h>

/* Anything larger is left as a node: it is data, such as a mask, rather than a shape. */
#define MOST_FOLDED_BYTES 4096

typedef struct shaping {
    const environment *env;
    backend *cpu;
    graph *region;
    graph *shaped;
    shared_memory *memory; /* Holds the inputs. */
    deputy_buffer *inputs;
    deputy_buffer *outputs;
    int32_t *asked;
    uint32_t asked_count;
    bool *folded; /* For each node. */
    pool pool;
} shaping;

static size_t room_for(size_t bytes)
{
    return (bytes + DEPUTY_BUFFER_PADDING + 63) & ~(size_t)63;
}

static deputy_status share(deputy_buffer *buffers, uint32_t count, shared_memory **out)
{
    size_t total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += room_for(buffers[i].bytes);
    TRY(shared_memory_create(total + 1, false, out));
    char *next = (*out)->data;
    for (uint32_t i = 0; i < count; i++) {
        if (buffers[i].data)
            memcpy(next, buffers[i].data, buffers[i].bytes);
        buffers[i].data = next;
        next += room_for(buffers[i].bytes);
    }
    return DEPUTY_OK;
}

/* Has cpu give the shapes of the tensors in `asked`, or with `values` compute them. */
static deputy_status ask(shaping *s, bool values)
{
    graph *probe = NULL;
    TRY(graph_copy(s->region, s->asked_count, &probe));
    memcpy(probe->outputs, s->asked, s->asked_count * sizeof *s->asked);
    probe->view.output_count = s->asked_count;
    compiled *c = NULL;
    deputy_call call = {.inputs = s->inputs, .outputs = s->outputs};
    timeout limit = timeout_for(s->env, NAN, 600 * SECOND);
    deputy_status status = graph_finish(probe);
    if (status == DEPUTY_OK)
        status = backend_compile(s->cpu, &(slice_request){probe, 0, 1}, limit, &c);
    if (status == DEPUTY_OK)
        status = values ? compiled_run(c, &call, limit, NULL) : compiled_shapes(c, &call, limit);
    compiled_release(c);
    graph_release(probe);
    return status;
}

static deputy_status learn_shapes(shaping *s)
{
    const graph *g = s->region;
    for (uint32_t t = 0; t < g->view.tensor_count; t++) {
        int32_t from = g->producer[t];
        /* An engine would no longer treat weights as constant if they were outputs. */
        bool is_weight = from != NO_NODE && g->constant[from] && g->tensors[t].shape.rank > 0 &&
                         !shape_is_open(&g->tensors[t].shape);
        if (from != NO_NODE && !is_weight)
            s->asked[s->asked_count++] = (int32_t)t;
    }
    if (s->asked_count)
        TRY(ask(s, false));
    for (uint32_t i = 0; i < s->asked_count; i++)
        s->shaped->tensors[s->asked[i]].shape = s->outputs[i].shape;
    for (uint32_t i = 0; i < g->view.input_count; i++)
        s->shaped->tensors[g->inputs[i]].shape = s->inputs[i].shape;
    for (uint32_t t = 0; t < g->view.tensor_count; t++) {
        deputy_tensor *tensor = &s->shaped->tensors[t];
        if (!tensor->data)
            tensor->bytes = shape_bytes(tensor->type, &tensor->shape);
        if (shape_is_open(&tensor->shape) || tensor->bytes > MAX_TENSOR_BYTES)
            return fail(DEPUTY_UNSUPPORTED, "tensor \"%s\" has no fixed shape within 4 GiB",
                        tensor->name);
    }
    return DEPUTY_OK;
}

enum { KNOWN = 1, IS_OUTPUT = 2 };

static bool can_fold(const shaping *s, uint32_t n, const uint8_t *marks)
{
    const deputy_node *node = &s->shaped->nodes[n];
    for (uint32_t i = 0; i < node->output_count; i++) {
        int32_t t = node->outputs[i];
        if (t != DEPUTY_NO_TENSOR &&
            (marks[t] & IS_OUTPUT || s->shaped->tensors[t].bytes > MOST_FOLDED_BYTES))
            return false;
    }
    if (node->flags & DEPUTY_NODE_READS_SHAPE)
        return true;
    bool any_known = false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        int32_t t = node->inputs[i];
        if (t == DEPUTY_NO_TENSOR || s->region->tensors[t].data)
            continue;
        int32_t from = s->region->producer[t];
        if (!(marks[t] & KNOWN) && (from == NO_NODE || !s->region->constant[from]))
            return false;
        any_known |= marks[t] & KNOWN;
    }
    return any_known && !(node->flags & DEPUTY_NODE_CUSTOM);
}

static void make_constant(shaping *s, int32_t t, const deputy_buffer *value)
{
    s->shaped->tensors[t].data = pool_copy(&s->shaped->pool, value->data, value->bytes);
}

static deputy_status fold_shape_arithmetic(shaping *s)
{
    const graph *g = s->region;
    uint8_t *marks = POOL_NEW(&s->pool, uint8_t, g->view.tensor_count);
    bool *deciding = POOL_NEW(&s->pool, bool, g->view.tensor_count);
    if (s->pool.failed)
        return fail_memory();
    graph_find_shape_inputs(&g->view, deciding);
    for (uint32_t i = 0; i < g->view.input_count; i++) {
        if (deciding[g->inputs[i]]) {
            marks[g->inputs[i]] = KNOWN;
            make_constant(s, g->inputs[i], &s->inputs[i]);
        }
    }
    for (uint32_t i = 0; i < g->view.output_count; i++)
        marks[g->outputs[i]] |= IS_OUTPUT;
    s->asked_count = 0;
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        s->folded[n] = can_fold(s, n, marks);
        for (uint32_t i = 0; s->folded[n] && i < g->nodes[n].output_count; i++) {
            int32_t t = g->nodes[n].outputs[i];
            if (t == DEPUTY_NO_TENSOR)
                continue;
            const deputy_tensor *tensor = &s->shaped->tensors[t];
            marks[t] |= KNOWN;
            s->outputs[s->asked_count] = (deputy_buffer){NULL, tensor->bytes, tensor->shape};
            s->asked[s->asked_count++] = t;
        }
    }
    if (s->asked_count == 0)
        return DEPUTY_OK;
    shared_memory *values = NULL;
    TRY(share(s->outputs, s->asked_count, &values));
    deputy_status status = ask(s, true);
    for (uint32_t i = 0; status == DEPUTY_OK && i < s->asked_count; i++)
        make_constant(s, s->asked[i], &s->outputs[i]);
    shared_memory_free(values);
    return status;
}

/* A graph's sparse weights are dense already, so backends are spared the DENSIFY. */
static void fold_densify_nodes(shaping *s)
{
    graph *g = s->shaped;
    for (uint32_t n = 0; g->view.format == DEPUTY_TFLITE && n < g->view.node_count; n++) {
        const deputy_node *node = &g->nodes[n];
        if (!tflite_is_densify(node))
            continue;
        const deputy_tensor *stored = &g->tensors[node->inputs[0]];
        deputy_tensor *made = &g->tensors[node->outputs[0]];
        made->shape = stored->shape;
        made->data = stored->data;
        made->bytes = stored->bytes;
        s->folded[n] = true;
    }
}

static deputy_status keep_unfolded_nodes(shaping *s)
{
    graph *g = s->shaped;
    g->node_origin = POOL_NEW(&g->pool, int32_t, g->view.node_count);
    if (!g->node_origin)
        return fail_memory();
    uint32_t kept = 0;
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        if (s->folded[n])
            continue;
        g->nodes[kept] = g->nodes[n];
        g->nodes[kept].macs = format_of(g->view.format)->count_macs(&g->view, &g->nodes[kept]);
        g->node_origin[kept++] = (int32_t)n;
    }
    g->view.node_count = kept;
    return graph_finish(g);
}

static deputy_status shape(shaping *s, const sample *inputs)
{
    const deputy_graph *view = &s->region->view;
    s->inputs = pool_copy(&s->pool, inputs->buffers, inputs->count * sizeof *s->inputs);
    s->outputs = POOL_NEW(&s->pool, deputy_buffer, view->tensor_count);
    s->asked = POOL_NEW(&s->pool, int32_t, view->tensor_count);
    s->folded = POOL_NEW(&s->pool, bool, view->node_count);
    if (s->pool.failed)
        return fail_memory();
    TRY(share(s->inputs, inputs->count, &s->memory));
    TRY(graph_copy(s->region, 0, &s->shaped));
    TRY(learn_shapes(s));
    TRY(fold_shape_arithmetic(s));
    fold_densify_nodes(s);
    return keep_unfolded_nodes(s);
}

deputy_status shape_region(const environment *env, backend *cpu, graph *region,
                           const sample *inputs, graph **out)
{
    shaping s = {.env = env, .cpu = cpu, .region = region};
    deputy_status status = shape(&s, inputs);
    *out = status == DEPUTY_OK ? s.shaped : NULL;
    if (status != DEPUTY_OK)
        graph_release(s.shaped);
    shared_memory_free(s.memory);
    pool_free(&s.pool);
    return status_context(status, "finding the region's shapes");
}
