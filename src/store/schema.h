/* Structs to JSON and back, from one table for each struct, so that the two ways cannot disagree.
 */
#ifndef DEPUTY_STORE_SCHEMA_H
#define DEPUTY_STORE_SCHEMA_H

#include "base/pool.h"
#include "base/status.h"

#include <jansson.h>

typedef enum schema_kind {
    SCHEMA_FLAG,     /* bool */
    SCHEMA_COUNT,    /* uint32_t */
    SCHEMA_REAL,     /* double. NaN and infinity are null. */
    SCHEMA_ERROR,    /* double. NaN is null, and infinity is "inf". */
    SCHEMA_WHOLE,    /* double, written as an integer. NaN is null. */
    SCHEMA_TEXT,     /* const char *. Whatever is no string is read as "". */
    SCHEMA_NULLABLE, /* const char *, or NULL for null. */
    SCHEMA_HASH,     /* hash */
    SCHEMA_SHAPE,    /* deputy_shape */
    SCHEMA_ENUM,     /* An enum, written as one of `names`. A NULL name is null. */
    SCHEMA_OBJECT,   /* A struct, written as an object of `fields`. */
    SCHEMA_TUPLE,    /* A struct, written as an array of `fields`. */
    SCHEMA_POINTER,  /* A pointer to an `item`, or NULL for null. */
    SCHEMA_LIST,     /* A pointer to `item`s, whose number is in a uint32_t beside it. */
    SCHEMA_MAP,      /* A list of structs that start with a name, written as an object by name. */
} schema_kind;

typedef struct schema schema;

typedef struct schema_field {
    const char *key;
    const schema *type;
    size_t offset;
    size_t count_offset; /* For a list or a map. */
    bool is_optional;    /* It is left out while it is null or an empty map. */
} schema_field;

struct schema {
    schema_kind kind;
    size_t size;
    const schema_field *fields;
    const char *const *names;
    size_t count; /* Of `fields` or of `names`. */
    const schema *item;
    size_t value_offset; /* For a map: where in an element the `item` is. */
};

extern const schema schema_flag, schema_count, schema_real, schema_error, schema_whole, schema_text,
    schema_nullable, schema_hash, schema_shape;

/* clang-format off */
#define SCHEMA_OF(how, type, table) \
    {.kind = (how), .size = sizeof(type), .fields = (table), .count = COUNT_OF(table)}
#define SCHEMA_OF_ENUM(table) \
    &(const schema){.kind = SCHEMA_ENUM, .size = sizeof(int), \
                    .names = (table), .count = COUNT_OF(table)}
#define SCHEMA_TO(target) &(const schema){.kind = SCHEMA_POINTER, .item = (target)}

/* These begin a row of a table for the struct that the macro OWNER names. */
#define MEMBER(name, of) .key = #name, .type = (of), .offset = offsetof(OWNER, name)
#define MEMBER_LIST(name, of) \
    MEMBER(name, (&(const schema){.kind = SCHEMA_LIST, .item = (of)})), \
    .count_offset = offsetof(OWNER, name##_count)
#define MEMBER_MAP(name, element, at, of) \
    MEMBER(name, (&(const schema){.kind = SCHEMA_MAP, .size = sizeof(element), \
                                  .item = (of), .value_offset = (at)})), \
    .count_offset = offsetof(OWNER, name##_count)
/* clang-format on */

/* NULL when out of memory. */
json_t *schema_write(const schema *type, const void *value);
/* Fills in every field. One that is missing or of the wrong type gets zero, NaN or "". What the
 * value points to comes from `memory`, whose `failed` the caller checks. */
void schema_read(const schema *type, const json_t *json, pool *memory, void *out);

#endif
