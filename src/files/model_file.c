#include "files/model_file.h"

#include "files/bytes.h"
#include "files/content.h"

#include <string.h>

#define WANTED "a TFLite or ONNX model"

typedef struct outline {
    const uint8_t *data;
    uint64_t size;
    bool cut; /* Something lies past the end. */
} outline;

static uint64_t number_at(outline *o, uint64_t at, size_t bytes)
{
    o->cut = o->cut || !lies_within(at, bytes, o->size);
    return o->cut ? 0 : read_little(o->data + at, bytes);
}

/* ---- TFLite ---- */

enum { MODEL_OPERATOR_CODES = 1, MODEL_SUBGRAPHS = 2, MODEL_BUFFERS = 4 };
enum { SUBGRAPH_TENSORS = 0 };
enum { TENSOR_SHAPE = 0, TENSOR_NAME = 3 };
enum { BUFFER_DATA = 0, BUFFER_OFFSET = 1, BUFFER_SIZE = 2 };

static uint64_t follow(outline *o, uint64_t at)
{
    return at ? at + number_at(o, at, 4) : 0;
}

/* Where a table's field is, or 0. */
static uint64_t field_of(outline *o, uint64_t table, unsigned field)
{
    uint64_t vtable = table - (uint64_t)(int64_t)(int32_t)number_at(o, table, 4);
    o->cut = o->cut || !lies_within(table, number_at(o, vtable + 2, 2), o->size);
    unsigned slot = 4 + 2 * field;
    uint64_t offset = slot < number_at(o, vtable, 2) ? number_at(o, vtable + slot, 2) : 0;
    return offset ? table + offset : 0;
}

typedef struct vector {
    uint64_t first, count;
} vector;

static vector vector_of(outline *o, uint64_t table, unsigned field, unsigned element_bytes)
{
    uint64_t at = follow(o, field_of(o, table, field));
    uint64_t count = at ? number_at(o, at, 4) : 0;
    o->cut = o->cut || !lies_within(at + 4, count * element_bytes, o->size);
    return (vector){at + 4, o->cut ? 0 : count};
}

/* Writers differ in what they put last in the file, so each candidate is visited. */
static bool tflite_is_cut(outline *o)
{
    uint64_t model = number_at(o, 0, 4);
    vector codes = vector_of(o, model, MODEL_OPERATOR_CODES, 4);
    for (uint64_t i = 0; i < codes.count; i++)
        field_of(o, follow(o, codes.first + 4 * i), 0);
    vector subgraphs = vector_of(o, model, MODEL_SUBGRAPHS, 4);
    for (uint64_t i = 0; i < subgraphs.count; i++) {
        vector tensors = vector_of(o, follow(o, subgraphs.first + 4 * i), SUBGRAPH_TENSORS, 4);
        if (tensors.count) {
            vector_of(o, follow(o, tensors.first), TENSOR_SHAPE, 4);
            vector_of(o, follow(o, tensors.first + 4 * (tensors.count - 1)), TENSOR_SHAPE, 4);
        }
    }
    vector buffers = vector_of(o, model, MODEL_BUFFERS, 4);
    for (uint64_t i = 0; i < buffers.count; i++) {
        uint64_t buffer = follow(o, buffers.first + 4 * i);
        vector_of(o, buffer, BUFFER_DATA, 1);
        uint64_t offset = field_of(o, buffer, BUFFER_OFFSET);
        uint64_t size = field_of(o, buffer, BUFFER_SIZE);
        if (offset && size && !lies_within(number_at(o, offset, 8), number_at(o, size, 8), o->size))
            return true;
    }
    return o->cut;
}

static uint64_t table_in(outline *o, uint64_t table, unsigned field, uint32_t index)
{
    vector tables = vector_of(o, table, field, 4);
    o->cut = o->cut || index >= tables.count;
    return follow(o, tables.first + 4 * (uint64_t)index);
}

const char *model_file_tensor_name(const void *data, size_t bytes, uint32_t subgraph,
                                   uint32_t tensor)
{
    outline o = {data, bytes, false};
    uint64_t graph = table_in(&o, number_at(&o, 0, 4), MODEL_SUBGRAPHS, subgraph);
    vector name = vector_of(&o, table_in(&o, graph, SUBGRAPH_TENSORS, tensor), TENSOR_NAME, 1);
    bool is_ended = number_at(&o, name.first + name.count, 1) == 0;
    return name.count && is_ended && !o.cut ? (const char *)data + name.first : "";
}

/* ---- ONNX, and other protocol buffers ---- */

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum { ONNX_IR_VERSION = 1, ONNX_PRODUCER = 2, ONNX_GRAPH = 7, ONNX_OPSET = 8, ONNX_LAST = 31 };

typedef struct fields {
    uint32_t numbers, messages; /* Bit n: field n was met with that wire type. */
    uint64_t version;           /* Field 1, if it is a number. */
    uint64_t producer_bytes;    /* Field 2, if it is not. */
    bool foreign;               /* It has a field that ONNX has not. */
} fields;

static uint64_t next_varint(outline *o, uint64_t *at)
{
    uint64_t value = 0, byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7) {
        byte = number_at(o, (*at)++, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

static fields read_fields(outline *o)
{
    fields f = {0};
    for (uint64_t at = 0; at < o->size && !o->cut;) {
        uint64_t tag = next_varint(o, &at), field = tag >> 3, wire = tag & 7;
        if (!o->cut && (field == 0 || field > ONNX_LAST || (wire & ~WIRE_BYTES))) {
            f.foreign = true;
            break;
        }
        uint64_t value = next_varint(o, &at);
        if (wire == WIRE_VARINT) {
            f.numbers |= 1U << (field & ONNX_LAST);
            f.version = field == ONNX_IR_VERSION ? value : f.version;
        } else {
            f.messages |= 1U << (field & ONNX_LAST);
            f.producer_bytes = field == ONNX_PRODUCER ? value : f.producer_bytes;
            o->cut = o->cut || !lies_within(at, value, o->size);
            at += value;
        }
    }
    return f;
}

static deputy_status refuse_cut(const char *name, const char *format, size_t bytes)
{
    return fail(DEPUTY_INVALID,
                "%s is a truncated %s model: it ends after %zu bytes; copy or download it again",
                name, format, bytes);
}

static deputy_status recognize_onnx(const char *name, outline *o, content other)
{
    fields f = read_fields(o);
    bool versioned = f.version > 0 && f.version < 100, has_graph = f.messages >> ONNX_GRAPH & 1;
    bool needs_opset = f.version >= 3 && !(f.messages >> ONNX_OPSET & 1);
    if (versioned && has_graph && !o->cut && (!needs_opset || f.foreign))
        return DEPUTY_OK;
    if (other.what)
        return content_refuse(other, name, WANTED);
    const char *what = NULL;
    if (f.version == 1 && f.producer_bytes && !has_graph)
        what = "a TensorFlow SavedModel";
    else if (versioned && !f.foreign)
        return refuse_cut(name, "ONNX", o->size);
    else if (versioned && f.producer_bytes)
        what = "a protocol buffer, such as a Core ML model";
    else if (f.messages >> 1 & 1 && !f.foreign && !o->cut)
        what = "a protocol buffer, such as a TensorFlow graph or a Caffe model";
    return content_refuse((content){CONTENT_OTHER, what, "export the model to .tflite or .onnx"},
                          name, WANTED);
}

deputy_status model_file_recognize(const char *name, const void *data, size_t bytes,
                                   deputy_format *out)
{
    outline o = {data, bytes, false};
    *out = bytes >= 8 && memcmp(o.data + 4, "TFL3", 4) == 0 ? DEPUTY_TFLITE : DEPUTY_ONNX;
    if (*out == DEPUTY_TFLITE)
        return tflite_is_cut(&o) ? refuse_cut(name, "TFLite", bytes) : DEPUTY_OK;
    return recognize_onnx(name, &o, content_of(data, bytes));
}
