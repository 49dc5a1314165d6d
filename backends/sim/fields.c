#include "fields.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

bool fields_parse_number(const char *text, double *out)
{
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    bool is_number = json_is_number(json);
    *out = json_number_value(json);
    json_decref(json);
    return is_number;
}

bool fields_parse_flag(const char *text, bool *out)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

void fields_append(char *list, size_t size, const char *word)
{
    size_t used = strlen(list);
    snprintf(list + used, size - used, "%s%s", used ? ", " : "", word);
}

static bool read_number(const field *f, const json_t *value, double *out)
{
    *out = json_number_value(value);
    if (json_is_string(value) ? !fields_parse_number(json_string_value(value), out)
                              : !json_is_number(value))
        return false;
    return *out >= f->least && *out <= f->most && (f->kind == NUMBER || *out == floor(*out));
}

static bool is_texts(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static bool read_value(const field *f, json_t *value, void *out)
{
    switch (f->kind) {
    case NUMBER:
    case WHOLE:
        return read_number(f, value, out);
    case FLAG:
        *(bool *)out = json_is_true(value);
        return json_is_string(value) ? fields_parse_flag(json_string_value(value), out)
                                     : json_is_boolean(value);
    case TEXT:
        *(const char **)out = json_string_value(value);
        return json_is_string(value);
    default:
        *(json_t **)out = value;
        return f->kind == TEXTS    ? is_texts(value)
               : f->kind == LIST   ? json_is_array(value)
               : f->kind == OBJECT ? json_is_object(value)
                                   : json_is_boolean(value);
    }
}

static deputy_status read_field(const deputy_core *core, json_t *object, const char *where,
                                const field *f, void *into)
{
    static const char *const wanted[] = {
        [NUMBER] = "a number",  [WHOLE] = "a whole number",  [FLAG] = "true or false",
        [TEXT] = "a text",      [TEXTS] = "a list of texts", [LIST] = "a list",
        [OBJECT] = "an object", [BOOLEAN] = "true or false",
    };
    max_align_t dropped;
    json_t *value = json_object_get(object, f->key);
    void *out = f->offset == NOT_STORED ? (void *)&dropped : (char *)into + f->offset;
    if (value ? read_value(f, value, out) : !f->required)
        return DEPUTY_OK;
    char range[64] = "";
    if (f->kind == NUMBER || f->kind == WHOLE)
        snprintf(range, sizeof range, " from %g to %g", f->least, f->most);
    return FAIL(DEPUTY_INVALID, "\"%s%s\" %s %s%s", where, f->key,
                value ? "must be" : "is missing: give", wanted[f->kind], range);
}

static deputy_status check_key(const deputy_core *core, const char *key, const char *where,
                               const field_table *tables)
{
    char known[600] = "";
    for (const field_table *table = tables; table->fields; table++) {
        for (const field *f = table->fields; f->key; f++) {
            if (strcmp(f->key, key) == 0)
                return DEPUTY_OK;
            fields_append(known, sizeof known, f->key);
        }
    }
    return FAIL(DEPUTY_INVALID, "unknown key \"%s%s\": use one of %s", where, key, known);
}

deputy_status fields_read(const deputy_core *core, json_t *object, const char *where,
                          const field_table *tables)
{
    if (!json_is_object(object))
        return FAIL(DEPUTY_INVALID, "\"%.*s\" must be an object", (int)strlen(where) - 1, where);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        TRY(check_key(core, json_object_iter_key(at), where, tables));
    for (const field_table *table = tables; table->fields; table++)
        for (const field *f = table->fields; f->key; f++)
            TRY(read_field(core, object, where, f, table->into));
    return DEPUTY_OK;
}
