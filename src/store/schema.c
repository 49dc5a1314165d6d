#include "store/schema.h"

#include "base/hash.h"
#include "base/text.h"
#include "graph/tensor.h"

#include <math.h>
#include <string.h>

#define LARGEST_WHOLE 9e18

const schema schema_flag = {.kind = SCHEMA_FLAG, .size = sizeof(bool)};
const schema schema_count = {.kind = SCHEMA_COUNT, .size = sizeof(uint32_t)};
const schema schema_real = {.kind = SCHEMA_REAL, .size = sizeof(double)};
const schema schema_error = {.kind = SCHEMA_ERROR, .size = sizeof(double)};
const schema schema_whole = {.kind = SCHEMA_WHOLE, .size = sizeof(double)};
const schema schema_text = {.kind = SCHEMA_TEXT, .size = sizeof(char *)};
const schema schema_nullable = {.kind = SCHEMA_NULLABLE, .size = sizeof(char *)};
const schema schema_hash = {.kind = SCHEMA_HASH, .size = sizeof(hash)};
const schema schema_shape = {.kind = SCHEMA_SHAPE, .size = sizeof(deputy_shape)};

static bool is_collection(const schema *type)
{
    return type->kind == SCHEMA_LIST || type->kind == SCHEMA_MAP;
}

/* Adds to an array, or under `key` to an object. It takes over both references, and gives NULL once
 * anything has run out of memory. */
static json_t *add(json_t *container, const char *key, json_t *item)
{
    if ((key ? json_object_set_new(container, key, item) : json_array_append_new(container, item)))
        return json_decref(container), NULL;
    return container;
}

static json_t *write_collection(const schema *type, const char *items, uint32_t count)
{
    bool is_map = type->kind == SCHEMA_MAP;
    json_t *all = is_map ? json_object() : json_array();
    for (uint32_t i = 0; i < count; i++) {
        const char *item = items + i * (is_map ? type->size : type->item->size);
        all = add(all, is_map ? *(const char *const *)item : NULL,
                  schema_write(type->item, item + type->value_offset));
    }
    return all;
}

static json_t *write_struct(const schema *type, const char *value)
{
    bool is_object = type->kind == SCHEMA_OBJECT;
    json_t *all = is_object ? json_object() : json_array();
    for (const schema_field *f = type->fields; f < type->fields + type->count; f++) {
        json_t *item = is_collection(f->type)
                           ? write_collection(f->type, *(const char *const *)(value + f->offset),
                                              *(const uint32_t *)(value + f->count_offset))
                           : schema_write(f->type, value + f->offset);
        bool is_empty = json_is_null(item) || (json_is_object(item) && !json_object_size(item));
        if (f->is_optional && is_empty)
            json_decref(item);
        else
            all = add(all, is_object ? f->key : NULL, item);
    }
    return all;
}

static json_t *write_number(schema_kind kind, double value)
{
    if (kind == SCHEMA_WHOLE)
        return fabs(value) < LARGEST_WHOLE ? json_integer((json_int_t)value) : json_null();
    return kind == SCHEMA_ERROR && isinf(value) ? json_string("inf") : number_json(value);
}

static json_t *write_text(const char *text)
{
    return text ? text_json(text) : json_null();
}

json_t *schema_write(const schema *type, const void *value)
{
    char digits[HASH_TEXT_SIZE];
    switch (type->kind) {
    case SCHEMA_FLAG:
        return json_boolean(*(const bool *)value);
    case SCHEMA_COUNT:
        return json_integer(*(const uint32_t *)value);
    case SCHEMA_REAL:
    case SCHEMA_ERROR:
    case SCHEMA_WHOLE:
        return write_number(type->kind, *(const double *)value);
    case SCHEMA_TEXT:
    case SCHEMA_NULLABLE:
        return write_text(*(const char *const *)value);
    case SCHEMA_HASH:
        return json_string(hash_format(*(const hash *)value, digits));
    case SCHEMA_SHAPE:
        return shape_json(value);
    case SCHEMA_ENUM:
        return write_text(type->names[*(const int *)value]);
    case SCHEMA_POINTER:
        value = *(const void *const *)value;
        return value ? schema_write(type->item, value) : json_null();
    default:
        return write_struct(type, value);
    }
}

static const char *copy_text(pool *memory, const char *text, const char *otherwise)
{
    const char *copy = text ? pool_text(memory, text) : NULL;
    return copy ? copy : otherwise;
}

static void *read_collection(const schema *type, const json_t *json, pool *memory,
                             uint32_t *out_count)
{
    bool is_map = type->kind == SCHEMA_MAP;
    size_t size = is_map ? type->size : type->item->size;
    size_t count = is_map ? json_object_size(json) : json_array_size(json);
    char *items = pool_array(memory, count, size);
    *out_count = items ? (uint32_t)count : 0;
    void *entry = json_object_iter((json_t *)json);
    for (size_t i = 0; i < *out_count; i++) {
        char *item = items + i * size;
        schema_read(type->item, is_map ? json_object_iter_value(entry) : json_array_get(json, i),
                    memory, item + type->value_offset);
        if (!is_map)
            continue;
        *(const char **)item = copy_text(memory, json_object_iter_key(entry), "");
        entry = json_object_iter_next((json_t *)json, entry);
    }
    return items;
}

static void read_struct(const schema *type, const json_t *json, pool *memory, char *out)
{
    for (size_t i = 0; i < type->count; i++) {
        const schema_field *f = &type->fields[i];
        const json_t *item =
            type->kind == SCHEMA_OBJECT ? json_object_get(json, f->key) : json_array_get(json, i);
        if (is_collection(f->type))
            *(void **)(out + f->offset) =
                read_collection(f->type, item, memory, (uint32_t *)(out + f->count_offset));
        else
            schema_read(f->type, item, memory, out + f->offset);
    }
}

static deputy_shape read_shape(const json_t *json)
{
    deputy_shape shape = {.rank = json_is_array(json) ? 0 : DEPUTY_OPEN};
    for (size_t i = 0; i < json_array_size(json) && i < DEPUTY_MAX_RANK; i++) {
        const json_t *size = json_array_get(json, i);
        shape.dims[shape.rank++] = json_is_integer(size) ? json_integer_value(size) : DEPUTY_OPEN;
    }
    return shape;
}

static int read_enum(const schema *type, const char *name)
{
    for (size_t i = 0; name && i < type->count; i++)
        if (type->names[i] && strcmp(type->names[i], name) == 0)
            return (int)i;
    return 0;
}

static void *read_pointer(const schema *type, const json_t *json, pool *memory)
{
    void *item = json && !json_is_null(json) ? pool_array(memory, 1, type->item->size) : NULL;
    if (item)
        schema_read(type->item, json, memory, item);
    return item;
}

void schema_read(const schema *type, const json_t *json, pool *memory, void *out)
{
    const char *text = json_string_value(json);
    json_int_t integer = json_integer_value(json);
    double otherwise = type->kind == SCHEMA_ERROR && text ? INFINITY : NAN;
    switch (type->kind) {
    case SCHEMA_FLAG:
        *(bool *)out = json_is_true(json);
        break;
    case SCHEMA_COUNT:
        *(uint32_t *)out = integer < 0 || integer > UINT32_MAX ? UINT32_MAX : (uint32_t)integer;
        break;
    case SCHEMA_REAL:
    case SCHEMA_ERROR:
    case SCHEMA_WHOLE:
        *(double *)out = json_is_number(json) ? json_number_value(json) : otherwise;
        break;
    case SCHEMA_TEXT:
    case SCHEMA_NULLABLE:
        *(const char **)out = copy_text(memory, text, type->kind == SCHEMA_TEXT ? "" : NULL);
        break;
    case SCHEMA_HASH:
        *(hash *)out = hash_parse(text);
        break;
    case SCHEMA_SHAPE:
        *(deputy_shape *)out = read_shape(json);
        break;
    case SCHEMA_ENUM:
        *(int *)out = read_enum(type, text);
        break;
    case SCHEMA_POINTER:
        *(void **)out = read_pointer(type, json, memory);
        break;
    default:
        read_struct(type, json, memory, out);
    }
}
