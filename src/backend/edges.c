#include "backend/edges.h"

#include "format/op_info.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT 4096     /* The most that a backend may ask for. */
#define NS_PER_ELEMENT 1.0 /* About what a small core takes. */
#define BYTE_VALUES 256

struct edges {
    graph *slice, *inner;
    pool pool;
    pthread_mutex_t lock;
    void **data;    /* For each of the slice's tensors that is a port, or passes an edge. */
    bool *is_early; /* For each node at an edge: it runs before the inner graph. */
    deputy_buffer *inputs, *outputs; /* The inner graph's. */
};

static bool is_at_edge(const deputy_node *node)
{
    return node->flags & NODE_AT_EDGE;
}

/* ---- Conversions ---------------------------------------------------------------------------- */

static void quantize_floats(const float *in, size_t count, const deputy_quantization *q,
                            int8_t *out)
{
    float scale = q->scales[0], zero_point = (float)q->zero_points[0];
    for (size_t i = 0; i < count; i++) {
        float steps = in[i] / scale;
        steps = steps > -BYTE_VALUES ? steps : -BYTE_VALUES; /* A NaN goes there too. */
        steps = steps < BYTE_VALUES ? steps : BYTE_VALUES;
        steps = steps + 0x1.8p23F - 0x1.8p23F + zero_point; /* That rounds, without a call. */
        out[i] = (int8_t)(steps < INT8_MIN ? INT8_MIN : steps > INT8_MAX ? INT8_MAX : steps);
    }
}

/* A byte has few values, so each is converted only once. */
static void convert_bytes(deputy_tensor x, const uint8_t *in, deputy_tensor y, void *out)
{
    uint8_t values[BYTE_VALUES];
    union {
        uint8_t bytes[BYTE_VALUES];
        float floats[BYTE_VALUES];
    } table;
    size_t count = shape_elements(&x.shape);
    for (int i = 0; i < BYTE_VALUES; i++)
        values[i] = (uint8_t)i;
    x.shape = y.shape = (deputy_shape){1, {BYTE_VALUES}};
    x.bytes = BYTE_VALUES;
    tensor_convert(&x, values, &y, &table);
    for (size_t i = 0; i < count && y.type == DEPUTY_FLOAT32; i++)
        ((float *)out)[i] = table.floats[in[i]];
    for (size_t i = 0; i < count && y.type != DEPUTY_FLOAT32; i++)
        ((uint8_t *)out)[i] = table.bytes[in[i]];
}

static void transpose(const edges *e, const deputy_node *node)
{
    const deputy_tensor *tensors = e->slice->tensors, *listed = &tensors[node->inputs[1]];
    int64_t order[DEPUTY_MAX_RANK];
    tensor_convert(listed, listed->data, &(deputy_tensor){.type = DEPUTY_INT64}, order);
    tensor_transpose(&tensors[node->inputs[0]], e->data[node->inputs[0]], order,
                     e->data[node->outputs[0]]);
}

static void convert(const edges *e, const deputy_node *node)
{
    const deputy_tensor *x = &e->slice->tensors[node->inputs[0]];
    const deputy_tensor *y = &e->slice->tensors[node->outputs[0]];
    const void *in = e->data[node->inputs[0]];
    void *out = e->data[node->outputs[0]];
    deputy_op_kind kind = op_describe(&e->slice->view, node).kind;
    if (kind == DEPUTY_OP_TRANSPOSE)
        transpose(e, node);
    else if (kind == DEPUTY_OP_RESHAPE)
        memcpy(out, in, y->bytes);
    else if (x->type == DEPUTY_FLOAT32 && y->type == DEPUTY_INT8)
        quantize_floats(in, y->bytes, &y->quantization, out);
    else if (type_bits(x->type) == 8 && (y->type == DEPUTY_FLOAT32 || type_bits(y->type) == 8))
        convert_bytes(*x, in, *y, out);
    else
        tensor_convert(x, in, y, out);
}

int64_t edges_node_ns(const graph *slice, const deputy_node *node)
{
    return llround(NS_PER_ELEMENT *
                   (double)shape_elements(&slice->tensors[node->outputs[0]].shape));
}

/* ---- Cutting the slice ---------------------------------------------------------------------- */

static deputy_status cut_inner(edges *e)
{
    const graph *g = e->slice;
    const char **refusals = POOL_NEW(&e->pool, const char *, g->view.node_count);
    if (e->pool.failed)
        return fail_memory();
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        if (!is_at_edge(&g->nodes[n]))
            continue;
        int32_t producer = g->producer[g->nodes[n].inputs[0]];
        e->is_early[n] = producer == NO_NODE || e->is_early[producer];
        refusals[n] = "Deputy runs it";
    }
    return graph_extract_unrefused(e->slice, refusals, &e->inner);
}

static void make_room(edges *e, int32_t t)
{
    size_t bytes = (e->slice->tensors[t].bytes + DEPUTY_BUFFER_PADDING) / ALIGNMENT + 1;
    if (e->data[t])
        return;
    e->data[t] = aligned_alloc(ALIGNMENT, bytes * ALIGNMENT);
    e->pool.failed |= !e->data[t] || !pool_adopt(&e->pool, e->data[t], free);
}

static deputy_status set_up(edges *e)
{
    const graph *g = e->slice;
    e->data = POOL_NEW(&e->pool, void *, g->view.tensor_count);
    e->is_early = POOL_NEW(&e->pool, bool, g->view.node_count);
    TRY(cut_inner(e));
    for (uint32_t i = 0; i < g->view.input_count + g->view.output_count; i++)
        e->data[i < g->view.input_count ? g->inputs[i] : g->outputs[i - g->view.input_count]] = e;
    for (const deputy_node *node = g->nodes; node < g->nodes + g->view.node_count; node++) {
        if (is_at_edge(node)) {
            make_room(e, node->inputs[0]);
            make_room(e, node->outputs[0]);
        }
    }
    e->inputs = POOL_NEW(&e->pool, deputy_buffer, e->inner ? e->inner->view.input_count : 0);
    e->outputs = POOL_NEW(&e->pool, deputy_buffer, e->inner ? e->inner->view.output_count : 0);
    return e->pool.failed ? fail_memory() : DEPUTY_OK;
}

deputy_status edges_open(graph *slice, edges **out)
{
    *out = NULL;
    bool has_any = false;
    for (uint32_t n = 0; slice && n < slice->view.node_count; n++)
        has_any |= is_at_edge(&slice->nodes[n]);
    if (!has_any)
        return DEPUTY_OK;
    edges *e = calloc(1, sizeof *e);
    if (!e)
        return fail_memory();
    e->slice = slice;
    pthread_mutex_init(&e->lock, NULL);
    deputy_status status = set_up(e);
    if (status == DEPUTY_OK)
        *out = e;
    else
        edges_close(e);
    return status;
}

void edges_close(edges *e)
{
    if (!e)
        return;
    graph_release(e->inner);
    pool_free(&e->pool);
    pthread_mutex_destroy(&e->lock);
    free(e);
}

const graph *edges_inner(const edges *e)
{
    return e->inner;
}

/* ---- Running -------------------------------------------------------------------------------- */

static void convert_all(const edges *e, bool is_early)
{
    for (uint32_t n = 0; n < e->slice->view.node_count; n++)
        if (is_at_edge(&e->slice->nodes[n]) && e->is_early[n] == is_early)
            convert(e, &e->slice->nodes[n]);
}

static void point_at(const edges *e, const int32_t *ports, uint32_t count, deputy_buffer *out)
{
    for (uint32_t i = 0; i < count; i++) {
        const deputy_tensor *tensor = &e->inner->tensors[ports[i]];
        out[i] = (deputy_buffer){e->data[e->inner->tensor_origin[ports[i]]], tensor->bytes,
                                 tensor->shape};
    }
}

deputy_status edges_run(edges *e, deputy_call *call,
                        deputy_status (*run)(void *user, deputy_call *inner), void *user)
{
    const graph *g = e->slice;
    pthread_mutex_lock(&e->lock);
    for (uint32_t i = 0; i < g->view.input_count; i++)
        e->data[g->inputs[i]] = call->inputs[i].data;
    for (uint32_t i = 0; i < g->view.output_count; i++)
        e->data[g->outputs[i]] = call->outputs[i].data;
    convert_all(e, true);
    deputy_status status = DEPUTY_OK;
    if (e->inner) {
        point_at(e, e->inner->inputs, e->inner->view.input_count, e->inputs);
        point_at(e, e->inner->outputs, e->inner->view.output_count, e->outputs);
        deputy_call inner = {.inputs = e->inputs, .outputs = e->outputs};
        status = run(user, &inner);
        call->device_ns = inner.device_ns;
    }
    if (status == DEPUTY_OK)
        convert_all(e, false);
    pthread_mutex_unlock(&e->lock);
    return status;
}
