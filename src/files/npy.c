#include "files/array.h"

#include "base/text.h"
#include "files/bytes.h"
#include "graph/tensor.h"
#include "os/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define MAX_HEADER_BYTES 4096
#define WRITTEN_HEADER_BYTES 256

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the engines are little-endian too");

static const struct dtype {
    const char *code;
    deputy_type type;
} dtypes[] = {
    {"f4", DEPUTY_FLOAT32},   {"f2", DEPUTY_FLOAT16}, {"f8", DEPUTY_FLOAT64}, {"i1", DEPUTY_INT8},
    {"u1", DEPUTY_UINT8},     {"i2", DEPUTY_INT16},   {"u2", DEPUTY_UINT16},  {"i4", DEPUTY_INT32},
    {"u4", DEPUTY_UINT32},    {"i8", DEPUTY_INT64},   {"u8", DEPUTY_UINT64},  {"b1", DEPUTY_BOOL},
    {"c8", DEPUTY_COMPLEX64},
};

typedef struct header {
    deputy_type type;
    deputy_shape shape;
    bool big_endian, fortran;
} header;

deputy_status array_create(deputy_type type, const deputy_shape *shape, array *out)
{
    char text[SHAPE_TEXT_SIZE];
    size_t bytes = shape_bytes(type, shape);
    *out = (array){type, {NULL, bytes, *shape}};
    if (bytes > MAX_TENSOR_BYTES)
        return fail(DEPUTY_INVALID, "the shape %s is too large", shape_format(shape, text));
    out->buffer.data = calloc(1, bytes + DEPUTY_BUFFER_PADDING);
    return out->buffer.data ? DEPUTY_OK : fail_memory();
}

/* The header is a Python dictionary with three keys. Gives "" for one that is missing. */
static const char *value_of(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static deputy_status parse_type(const char *text, header *out)
{
    out->big_endian = text[0] == '>';
    text += text[0] && strchr("<>|=", text[0]);
    size_t length = strcspn(text, "'\"");
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        if (length == 2 && strncmp(text, dtypes[i].code, 2) == 0) {
            out->type = dtypes[i].type;
            return DEPUTY_OK;
        }
    }
    if (text[0] == 'O' || text[0] == '[' || text[0] == 'U' || text[0] == 'S')
        return fail(DEPUTY_INVALID, "the array holds %s; save an array of plain numbers",
                    text[0] == 'O'   ? "Python objects"
                    : text[0] == '[' ? "records"
                                     : "strings");
    return fail(DEPUTY_INVALID, "no model takes the array's type, \"%.*s\"; convert it with astype",
                (int)(length < 16 ? length : 16), text);
}

static deputy_status parse_shape(const char *text, deputy_shape *out)
{
    if (*text++ != '(')
        return fail(DEPUTY_INVALID, "the .npy header is damaged: it has no shape");
    for (text += strspn(text, " "); *text != ')'; text += strspn(text, "L, ")) {
        size_t digits = strspn(text, "0123456789");
        if (digits == 0 || digits > 12)
            return fail(DEPUTY_INVALID, "the .npy header is damaged: its shape is not valid");
        if (out->rank == DEPUTY_MAX_RANK)
            return fail(DEPUTY_INVALID, "the array has over %d dimensions", DEPUTY_MAX_RANK);
        out->dims[out->rank++] = strtoll(text, NULL, 10);
        text += digits;
    }
    return DEPUTY_OK;
}

static deputy_status parse_header(const uint8_t *data, size_t bytes, header *out, size_t *out_end)
{
    if (bytes < 12 || memcmp(data, MAGIC, 6) != 0)
        return fail(DEPUTY_INVALID, "the .npy header is missing or truncated");
    if (data[6] < 1 || data[6] > 3)
        return fail(DEPUTY_INVALID, "version %d of .npy is not known", data[6]);
    size_t start = data[6] == 1 ? 10 : 12, length = read_little(data + 8, start - 8);
    if (!lies_within(start, length, bytes))
        return fail(DEPUTY_INVALID, "the .npy header is truncated");
    *out_end = start + length;
    char text[MAX_HEADER_BYTES] = ""; /* Whatever lies beyond is padding. */
    memcpy(text, data + start, length < sizeof text ? length : sizeof text - 1);
    out->fortran = value_of(text, "fortran_order")[0] == 'T';
    TRY(parse_type(value_of(text, "descr"), out));
    return parse_shape(value_of(text, "shape"), &out->shape);
}

static void copy_from_fortran(const uint8_t *from, size_t size, deputy_buffer *to)
{
    const deputy_shape *shape = &to->shape;
    size_t strides[DEPUTY_MAX_RANK] = {0}, source = 0;
    int64_t index[DEPUTY_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++)
        strides[axis] = axis ? strides[axis - 1] * (size_t)shape->dims[axis - 1] : size;
    for (size_t done = 0; done < to->bytes; done += size) {
        memcpy((uint8_t *)to->data + done, from + source, size);
        for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
            source += strides[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            source -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
}

static void swap_bytes(uint8_t *data, size_t bytes, size_t size)
{
    for (size_t at = 0; at < bytes; at += size) {
        uint64_t value = read_integer(data + at, size, true);
        memcpy(data + at, &value, size);
    }
}

deputy_status npy_parse(const void *data, size_t bytes, array *out)
{
    header h = {0};
    size_t start = 0;
    *out = (array){0};
    TRY(parse_header(data, bytes, &h, &start));
    char shape[SHAPE_TEXT_SIZE];
    if (shape_bytes(h.type, &h.shape) > bytes - start)
        return fail(DEPUTY_INVALID, "the array is truncated: %zu bytes are too few for %s%s",
                    bytes - start, type_name(h.type), shape_format(&h.shape, shape));
    TRY(array_create(h.type, &h.shape, out));
    size_t size = type_bits(h.type) / 8;
    if (h.fortran)
        copy_from_fortran((const uint8_t *)data + start, size, &out->buffer);
    else
        memcpy(out->buffer.data, (const uint8_t *)data + start, out->buffer.bytes);
    if (h.big_endian)
        swap_bytes(out->buffer.data, out->buffer.bytes, h.type == DEPUTY_COMPLEX64 ? 4 : size);
    return DEPUTY_OK;
}

static void write_header(char *out, const struct dtype *dtype, const deputy_shape *shape)
{
    char dims[SHAPE_TEXT_SIZE] = "";
    for (int32_t i = 0; i < shape->rank; i++)
        text_format(dims + strlen(dims), sizeof dims - strlen(dims), "%" PRId64 ",",
                    shape->dims[i]);
    memcpy(out, MAGIC "\1", 8);
    out[8] = (char)(WRITTEN_HEADER_BYTES - 10);
    int used = 10 + snprintf(out + 10, WRITTEN_HEADER_BYTES - 10,
                             "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s)}",
                             dtype->code[1] == '1' ? '|' : '<', dtype->code, dims);
    memset(out + used, ' ', WRITTEN_HEADER_BYTES - (size_t)used);
    out[WRITTEN_HEADER_BYTES - 1] = '\n';
}

deputy_status npy_write(const char *path, const array *a)
{
    deputy_tensor from = {.type = a->type, .shape = a->buffer.shape}, to = from;
    if (type_bits(a->type) == 4 || a->type == DEPUTY_BFLOAT16)
        to.type = a->type == DEPUTY_BFLOAT16 ? DEPUTY_FLOAT32 : DEPUTY_INT8;
    const struct dtype *dtype = dtypes;
    while (dtype->type != to.type)
        if (++dtype == dtypes + COUNT_OF(dtypes))
            return fail(DEPUTY_UNSUPPORTED, "cannot write %s: it is not a tensor of numbers", path);
    size_t bytes = shape_bytes(to.type, &to.shape);
    char *file = calloc(1, WRITTEN_HEADER_BYTES + bytes);
    if (!file)
        return fail_memory();
    write_header(file, dtype, &to.shape);
    if (to.type != from.type)
        tensor_convert(&from, a->buffer.data, &to, file + WRITTEN_HEADER_BYTES);
    else if (bytes)
        memcpy(file + WRITTEN_HEADER_BYTES, a->buffer.data, bytes);
    deputy_status status = file_replace(path, file, WRITTEN_HEADER_BYTES + bytes, 0666);
    free(file);
    return status;
}
