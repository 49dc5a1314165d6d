/* A graph as a .tflite file. It is the first subgraph, and each of its loops adds two more. */
#include "format/tflite/write.h"

#include "base/text.h"
#include "format/format.h"
#include "format/tflite/flatbuffer.h"
#include "format/tflite/loop.h"
#include "format/tflite/ops.h"
#include "format/tflite/sparse.h"
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

#define DESCRIPTION "Deputy slice "
#define SCHEMA_VERSION 3
#define CUSTOM_CODE 32
#define LAST_SHORT_CODE 127 /* Stands for every code that the old one-byte field cannot hold. */
#define ALIGNMENT 64

/* The slots of the schema's tables. */
enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_DESCRIPTION, MODEL_BUFFERS };
enum { MODEL_METADATA = 6, MODEL_SIGNATURES, MODEL_SLOTS };
enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_SLOTS };
enum { ALIAS_NAME, ALIAS_TENSOR, ALIAS_SLOTS };
enum { METADATA_NAME, METADATA_BUFFER, METADATA_SLOTS };
enum { CODE_SHORT, CODE_CUSTOM, CODE_VERSION, CODE_BUILTIN, CODE_SLOTS };
enum { GRAPH_TENSORS, GRAPH_INPUTS, GRAPH_OUTPUTS, GRAPH_OPERATORS, GRAPH_NAME, GRAPH_SLOTS };
enum { TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_NAME, TENSOR_QUANTIZATION };
enum { TENSOR_SPARSITY = 6, TENSOR_SIGNATURE, TENSOR_HAS_RANK, TENSOR_SLOTS };
enum { AFFINE_SCALES = 2, AFFINE_ZERO_POINTS, AFFINE_AXIS = 6, AFFINE_SLOTS };
enum { OP_CODE, OP_INPUTS, OP_OUTPUTS, OP_OPTIONS_TYPE, OP_OPTIONS, OP_CUSTOM_OPTIONS, OP_SLOTS };
enum { BUFFER_DATA, BUFFER_SLOTS };

/* A row of the model's operator codes. */
typedef struct opcode {
    const deputy_node *example;
    int code;
} opcode;

typedef struct writer {
    flatbuffer b;
    const deputy_graph *view;
    deputy_graph *subgraphs; /* The first is `view`. */
    uint32_t subgraph_count;
    uint32_t next_subgraph; /* The first whose loop is still to be written. */
    opcode *codes;
    uint32_t code_count;
    uint32_t *buffers; /* For each tensor: the number of its buffer. */
    uint32_t *blocks;  /* For each tensor: its block size if it is written as sparse, or 0. */
    uint32_t constant_count;
    const deputy_location *locations; /* Or NULL. */
    size_t hollow_end;                /* Of the buffers that have no values. */
    bool keeps_names;
    const tflite_signature *signature; /* Or NULL. */
    pool pool;
} writer;

static bool same_opcode(const deputy_node *a, const deputy_node *b)
{
    return a->version == b->version && !((a->flags ^ b->flags) & DEPUTY_NODE_CUSTOM) &&
           strcmp(a->op, b->op) == 0;
}

/* It is `code_count` for an op that has no code yet. */
static uint32_t code_of(const writer *w, const deputy_node *node)
{
    uint32_t c = 0;
    while (c < w->code_count && !same_opcode(w->codes[c].example, node))
        c++;
    return c;
}

static deputy_status gather_codes(writer *w, const deputy_graph *view)
{
    for (const deputy_node *node = view->nodes; node < view->nodes + view->node_count; node++) {
        if (code_of(w, node) < w->code_count)
            continue;
        bool custom = node->flags & DEPUTY_NODE_CUSTOM;
        int code = custom ? CUSTOM_CODE : tflite_builtin_code(node->op);
        if (!custom && (code < 0 || tflite_builtin_op(code)->max_version == 0))
            return fail(DEPUTY_UNSUPPORTED, "Deputy cannot write out the op %s", node->op);
        w->codes[w->code_count++] = (opcode){node, code};
    }
    return DEPUTY_OK;
}

static deputy_status check_tensors(const deputy_graph *view)
{
    for (uint32_t t = 0; t < view->tensor_count; t++) {
        const deputy_tensor *tensor = &view->tensors[t];
        if (tflite_schema_type(tensor->type) < 0)
            return fail(DEPUTY_UNSUPPORTED, "Deputy cannot write out the type of tensor \"%s\"",
                        tensor->name);
        for (int32_t d = 0; d < tensor->shape.rank; d++)
            if (tensor->shape.dims[d] > INT32_MAX)
                return fail(DEPUTY_UNSUPPORTED, "tensor \"%s\" is too long for TFLite",
                            tensor->name);
    }
    return DEPUTY_OK;
}

static void write_ints(flatbuffer *b, flat_link from, const int32_t *values, size_t count)
{
    flat_add_vector(b, from, values, count, sizeof *values, sizeof *values);
}

/* As 32-bit numbers, with `open` in place of DEPUTY_OPEN. */
static void write_narrowed(flatbuffer *b, flat_link from, const int64_t *values, size_t count,
                           int32_t open)
{
    size_t vector = flat_add_vector(b, from, NULL, count, sizeof(int32_t), sizeof(int32_t));
    for (size_t i = 0; i < count; i++) {
        int32_t value = values[i] == DEPUTY_OPEN ? open : (int32_t)values[i];
        flat_put(b, flat_item(vector, i), &value, sizeof value);
    }
}

static size_t begin_tables(flatbuffer *b, flat_table parent, unsigned slot, size_t count)
{
    return flat_add_vector(b, flat_field(b, parent, slot), NULL, count, sizeof(uint32_t), 1);
}

static void write_code(flatbuffer *b, flat_link from, const opcode *op)
{
    flat_table table = flat_add_table(b, from, CODE_SLOTS);
    flat_set(b, table, CODE_SHORT, op->code < LAST_SHORT_CODE ? op->code : LAST_SHORT_CODE);
    flat_set(b, table, CODE_BUILTIN, op->code);
    flat_set(b, table, CODE_VERSION, op->example->version > 0 ? op->example->version : 1);
    if (op->code == CUSTOM_CODE)
        flat_add_text(b, flat_field(b, table, CODE_CUSTOM), op->example->op);
}

static void write_quantization(flatbuffer *b, flat_link from, const deputy_quantization *q)
{
    flat_table table = flat_add_table(b, from, AFFINE_SLOTS);
    if (q->count == 0)
        return;
    flat_set(b, table, AFFINE_AXIS, q->axis);
    flat_add_vector(b, flat_field(b, table, AFFINE_SCALES), q->scales, q->count, sizeof(float), 1);
    size_t vector = flat_add_vector(b, flat_field(b, table, AFFINE_ZERO_POINTS), NULL, q->count,
                                    sizeof(int64_t), sizeof(int64_t));
    for (size_t i = 0; i < q->count; i++)
        flat_put(b, vector + i * sizeof(int64_t), &(int64_t){q->zero_points[i]}, sizeof(int64_t));
}

/* A loop's constants share the buffers of the first subgraph's. */
static void write_tensor(writer *w, flat_link from, const deputy_graph *view, uint32_t position)
{
    flatbuffer *b = &w->b;
    const deputy_tensor *tensor = &view->tensors[position];
    bool is_inner = view != w->subgraphs;
    uint32_t buffer = tensor->data ? w->buffers[is_inner ? (uint32_t)tensor->index : position] : 0;
    const deputy_shape *shape = &tensor->shape;
    size_t rank = shape->rank > 0 ? (size_t)shape->rank : 0;
    char name[16];
    flat_table table = flat_add_table(b, from, TENSOR_SLOTS);
    flat_set(b, table, TENSOR_TYPE, tflite_schema_type(tensor->type));
    flat_set(b, table, TENSOR_BUFFER, buffer);
    flat_set(b, table, TENSOR_HAS_RANK, shape->rank != DEPUTY_OPEN);
    write_narrowed(b, flat_field(b, table, TENSOR_SHAPE), shape->dims, rank, 1);
    if (rank && shape_is_open(shape))
        write_narrowed(b, flat_field(b, table, TENSOR_SIGNATURE), shape->dims, rank, -1);
    flat_add_text(b, flat_field(b, table, TENSOR_NAME),
                  w->keeps_names && !is_inner ? tensor->name
                                              : text_format(name, sizeof name, "t%u", position));
    /* Even an empty one, as the converter writes it: some vendors' parsers count on that. */
    write_quantization(b, flat_field(b, table, TENSOR_QUANTIZATION), &tensor->quantization);
    if (!is_inner && w->blocks[position])
        tflite_write_sparsity(b, flat_field(b, table, TENSOR_SPARSITY), tensor,
                              w->blocks[position]);
}

static void write_field(flatbuffer *b, flat_table table, const tflite_field *field,
                        const deputy_attribute *value)
{
    switch (value->kind) {
    case DEPUTY_ATTRIBUTE_INT:
        flat_set(b, table, field->slot, ((const int64_t *)value->values)[0]);
        break;
    case DEPUTY_ATTRIBUTE_FLOAT:
        flat_put(b, flat_field(b, table, field->slot), value->values, sizeof(float));
        break;
    case DEPUTY_ATTRIBUTE_INTS:
        write_narrowed(b, flat_field(b, table, field->slot), value->values, value->count, -1);
        break;
    case DEPUTY_ATTRIBUTE_FLOATS:
        flat_add_vector(b, flat_field(b, table, field->slot), value->values, value->count,
                        sizeof(float), 1);
        break;
    default:
        break;
    }
}

/* A field without an attribute keeps the schema's default. */
static void write_options(flatbuffer *b, flat_link from, const tflite_options *options,
                          const deputy_node *node)
{
    flat_table table = flat_add_table(b, from, TFLITE_MAX_FIELDS);
    for (const tflite_field *field = options->fields; field->name; field++) {
        const deputy_attribute *value = node_attribute(node, field->name);
        if (value)
            write_field(b, table, field, value);
    }
}

static void write_loop_options(writer *w, flat_link from, const tflite_options *options)
{
    flat_table table = flat_add_table(&w->b, from, LOOP_SUBGRAPHS);
    for (unsigned which = 0; which < LOOP_SUBGRAPHS; which++)
        flat_set(&w->b, table, options->fields[which].slot, w->next_subgraph++);
}

static void write_operator(writer *w, flat_link from, const deputy_node *node)
{
    flatbuffer *b = &w->b;
    uint32_t code = code_of(w, node);
    const tflite_op *op = tflite_builtin_op(w->codes[code].code);
    const deputy_attribute *custom = node_attribute(node, TFLITE_CUSTOM_OPTIONS);
    bool is_loop = tflite_is_loop(node);
    flat_table table = flat_add_table(b, from, OP_SLOTS);
    flat_set(b, table, OP_CODE, code);
    write_ints(b, flat_field(b, table, OP_INPUTS), node->inputs,
               is_loop ? node->output_count : node->input_count);
    write_ints(b, flat_field(b, table, OP_OUTPUTS), node->outputs, node->output_count);
    if (custom) {
        flat_add_vector(b, flat_field(b, table, OP_CUSTOM_OPTIONS), custom->values,
                        attribute_bytes(custom), 1, ALIGNMENT);
    } else if (op && op->options && node->attribute_count > 0) {
        flat_set(b, table, OP_OPTIONS_TYPE, op->options->type);
        if (is_loop)
            write_loop_options(w, flat_field(b, table, OP_OPTIONS), op->options);
        else
            write_options(b, flat_field(b, table, OP_OPTIONS), op->options, node);
    }
}

static void write_subgraph(writer *w, flat_link from, const deputy_graph *view)
{
    flatbuffer *b = &w->b;
    flat_table table = flat_add_table(b, from, GRAPH_SLOTS);
    flat_add_text(b, flat_field(b, table, GRAPH_NAME), view == w->subgraphs ? "main" : "loop");
    write_ints(b, flat_field(b, table, GRAPH_INPUTS), view->inputs, view->input_count);
    write_ints(b, flat_field(b, table, GRAPH_OUTPUTS), view->outputs, view->output_count);
    size_t tensors = begin_tables(b, table, GRAPH_TENSORS, view->tensor_count);
    for (uint32_t t = 0; t < view->tensor_count; t++)
        write_tensor(w, flat_item(tensors, t), view, t);
    size_t operators = begin_tables(b, table, GRAPH_OPERATORS, view->node_count);
    for (uint32_t n = 0; n < view->node_count; n++)
        write_operator(w, flat_item(operators, n), &view->nodes[n]);
}

/* Only for a precompiled op on its own: among other nodes, nothing would keep its places free. */
static const deputy_attribute *arena_offsets(const deputy_graph *view)
{
    const deputy_attribute *found =
        view->node_count == 1 ? node_attribute(view->nodes, TFLITE_ARENA_OFFSETS) : NULL;
    return found && found->kind == DEPUTY_ATTRIBUTE_INTS &&
                   found->count == view->nodes->input_count + view->nodes->output_count
               ? found
               : NULL;
}

static void write_arena_plan(writer *w, flat_table model, flat_link buffer, const int64_t *offsets)
{
    flatbuffer *b = &w->b;
    const deputy_node *node = w->view->nodes;
    const int32_t header[TFLITE_ARENA_HEADER] = {0, 1, (int32_t)w->view->tensor_count};
    size_t words = TFLITE_ARENA_HEADER + w->view->tensor_count;
    flat_link data = flat_field(b, flat_add_table(b, buffer, BUFFER_SLOTS), BUFFER_DATA);
    size_t plan = flat_add_vector(b, data, NULL, words * sizeof(int32_t), 1, ALIGNMENT);
    flat_put(b, plan, header, sizeof header);
    for (size_t i = TFLITE_ARENA_HEADER; i < words; i++)
        flat_put(b, flat_item(plan, i), &(int32_t){-1}, sizeof(int32_t));
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        int32_t t = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (t != DEPUTY_NO_TENSOR)
            flat_put(b, flat_item(plan, TFLITE_ARENA_HEADER + t), &(int32_t){(int32_t)offsets[i]},
                     sizeof(int32_t));
    }
    flat_table entry =
        flat_add_table(b, flat_item(begin_tables(b, model, MODEL_METADATA, 1), 0), METADATA_SLOTS);
    flat_set(b, entry, METADATA_BUFFER, 1 + w->constant_count);
    flat_add_text(b, flat_field(b, entry, METADATA_NAME), TFLITE_ARENA_METADATA);
}

/* Nobody reads such a buffer, so it lies over whatever is written after it. The model then grows by
 * its largest one at most, in pages that are never touched. */
static void write_hollow_buffer(writer *w, flat_link data, size_t bytes)
{
    size_t start = flat_add_vector(&w->b, data, NULL, bytes, 1, ALIGNMENT);
    w->hollow_end = w->b.size > w->hollow_end ? w->b.size : w->hollow_end;
    w->b.size = start;
}

/* Buffer 0 is the empty one that every other tensor names. */
static void write_buffers(writer *w, flat_table model)
{
    flatbuffer *b = &w->b;
    const deputy_attribute *arena = arena_offsets(w->view);
    size_t buffers = begin_tables(b, model, MODEL_BUFFERS, 1 + w->constant_count + (arena != NULL));
    if (arena)
        write_arena_plan(w, model, flat_item(buffers, 1 + w->constant_count), arena->values);
    flat_add_table(b, flat_item(buffers, 0), BUFFER_SLOTS);
    for (uint32_t t = 0; t < w->view->tensor_count; t++) {
        const deputy_tensor *tensor = &w->view->tensors[t];
        if (!tensor->data)
            continue;
        flat_table table = flat_add_table(b, flat_item(buffers, w->buffers[t]), BUFFER_SLOTS);
        flat_link data = flat_field(b, table, BUFFER_DATA);
        if (w->blocks[t])
            tflite_write_sparse_values(b, data, tensor, w->blocks[t], ALIGNMENT);
        else if (w->locations && w->locations[t].file)
            write_hollow_buffer(w, data, tensor->bytes);
        else
            flat_add_vector(b, data, tensor->data, tensor->bytes, 1, ALIGNMENT);
    }
}

static void write_aliases(flatbuffer *b, size_t list, const char *const *aliases,
                          const int32_t *tensors, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        flat_table table = flat_add_table(b, flat_item(list, i), ALIAS_SLOTS);
        flat_set(b, table, ALIAS_TENSOR, tensors[i]);
        flat_add_text(b, flat_field(b, table, ALIAS_NAME), aliases[i]);
    }
}

static void write_signature(writer *w, flat_table model)
{
    flatbuffer *b = &w->b;
    const deputy_graph *view = w->view;
    size_t list = begin_tables(b, model, MODEL_SIGNATURES, 1);
    flat_table table = flat_add_table(b, flat_item(list, 0), SIGNATURE_SLOTS);
    flat_add_text(b, flat_field(b, table, SIGNATURE_KEY), w->signature->name);
    write_aliases(b, begin_tables(b, table, SIGNATURE_INPUTS, view->input_count),
                  w->signature->aliases, view->inputs, view->input_count);
    write_aliases(b, begin_tables(b, table, SIGNATURE_OUTPUTS, view->output_count),
                  w->signature->aliases + view->input_count, view->outputs, view->output_count);
}

static void write_model(writer *w)
{
    flatbuffer *b = &w->b;
    flat_table model = flat_add_table(b, flat_begin(b, "TFL3"), MODEL_SLOTS);
    flat_set(b, model, MODEL_VERSION, SCHEMA_VERSION);
    char description[sizeof DESCRIPTION + HASH_TEXT_SIZE] = DESCRIPTION;
    if (!w->locations && !w->keeps_names) /* A light model's weights are not to be read. */
        hash_format(graph_hash(w->view), description + strlen(DESCRIPTION));
    flat_add_text(b, flat_field(b, model, MODEL_DESCRIPTION),
                  w->keeps_names ? "Exported by Deputy" : description);
    if (w->signature)
        write_signature(w, model);
    size_t codes = begin_tables(b, model, MODEL_CODES, w->code_count);
    for (uint32_t c = 0; c < w->code_count; c++)
        write_code(b, flat_item(codes, c), &w->codes[c]);
    size_t subgraphs = begin_tables(b, model, MODEL_SUBGRAPHS, w->subgraph_count);
    w->next_subgraph = 1;
    for (uint32_t i = 0; i < w->subgraph_count; i++)
        write_subgraph(w, flat_item(subgraphs, i), &w->subgraphs[i]);
    write_buffers(w, model);
    /* XNNPACK reads a little past the last constant. */
    b->size = (b->size / ALIGNMENT + 2) * ALIGNMENT;
}

static deputy_status gather_subgraphs(writer *w)
{
    const deputy_graph *view = w->view;
    size_t loop_count = 0;
    for (uint32_t n = 0; n < view->node_count; n++)
        loop_count += tflite_is_loop(&view->nodes[n]);
    w->subgraphs = POOL_NEW(&w->pool, deputy_graph, 1 + LOOP_SUBGRAPHS * loop_count);
    if (!w->subgraphs)
        return fail_memory();
    w->subgraphs[w->subgraph_count++] = *view;
    for (uint32_t n = 0; n < view->node_count; n++) {
        tflite_loop loop;
        if (!tflite_is_loop(&view->nodes[n]))
            continue;
        TRY(tflite_loop_decode(view, &view->nodes[n], &w->pool, &loop));
        for (int which = 0; which < LOOP_SUBGRAPHS; which++)
            w->subgraphs[w->subgraph_count++] = loop.subgraphs[which];
    }
    return DEPUTY_OK;
}

static deputy_status prepare(writer *w)
{
    TRY(gather_subgraphs(w));
    size_t node_count = 0;
    for (uint32_t i = 0; i < w->subgraph_count; i++)
        node_count += w->subgraphs[i].node_count;
    w->codes = POOL_NEW(&w->pool, opcode, node_count);
    w->buffers = POOL_NEW(&w->pool, uint32_t, w->view->tensor_count);
    w->blocks = POOL_NEW(&w->pool, uint32_t, w->view->tensor_count);
    if (w->pool.failed)
        return fail_memory();
    for (uint32_t i = 0; i < w->subgraph_count; i++) {
        TRY(gather_codes(w, &w->subgraphs[i]));
        TRY(check_tensors(&w->subgraphs[i]));
    }
    for (uint32_t t = 0; t < w->view->tensor_count; t++)
        w->buffers[t] = w->view->tensors[t].data ? ++w->constant_count : 0;
    tflite_find_sparse_blocks(w->view, w->blocks);
    return DEPUTY_OK;
}

static deputy_status measure_and_write(writer *w)
{
    TRY(prepare(w));
    write_model(w);
    size_t size = (w->hollow_end / ALIGNMENT + 1) * ALIGNMENT;
    size = size > w->b.size ? size : w->b.size;
    if (size > INT32_MAX)
        return fail(DEPUTY_UNSUPPORTED, "the slice would take %zu MiB; a FlatBuffer holds 2047",
                    size >> 20);
    w->b.data = aligned_alloc(ALIGNMENT, size);
    if (!w->b.data)
        return fail_memory();
    memset(w->b.data, 0, w->b.size);
    write_model(w);
    w->b.size = size;
    return DEPUTY_OK;
}

static deputy_status write_graph(writer w, void **out_model, size_t *out_bytes)
{
    deputy_status status = measure_and_write(&w);
    pool_free(&w.pool);
    *out_model = w.b.data;
    *out_bytes = w.b.data ? w.b.size : 0;
    return status;
}

deputy_status tflite_write_with_names(const deputy_graph *view, const tflite_signature *signature,
                                      void **out_model, size_t *out_bytes)
{
    return write_graph((writer){.view = view, .keeps_names = true, .signature = signature},
                       out_model, out_bytes);
}

static deputy_status write_light_tflite(const deputy_graph *view, const deputy_location *locations,
                                        void **out_model, size_t *out_bytes)
{
    return write_graph((writer){.view = view, .locations = locations}, out_model, out_bytes);
}

static deputy_status write_tflite(const deputy_graph *view, void **out_model, size_t *out_bytes)
{
    return write_light_tflite(view, NULL, out_model, out_bytes);
}

const model_format tflite_format = {
    .name = "tflite",
    .engine = "xnnpack",
    .write = write_tflite,
    .write_light = write_light_tflite,
};
