/* Reads JSON objects into structs, by tables of their keys. */
#ifndef DEPUTY_SIM_FIELDS_H
#define DEPUTY_SIM_FIELDS_H

#include "sim.h"

#include <jansson.h>

typedef enum field_kind {
    NUMBER, /* double; a text that holds one will do */
    WHOLE,  /* Likewise. */
    FLAG,   /* bool */
    TEXT,   /* const char * */
    TEXTS,  /* json_t *, like the rest */
    LIST,
    OBJECT,
    BOOLEAN,
} field_kind;

#define NOT_STORED SIZE_MAX

/* A table ends with a NULL key. */
typedef struct field {
    const char *key;
    field_kind kind;
    size_t offset;
    double least, most;
    bool required;
} field;

typedef struct field_table {
    const field *fields;
    void *into;
} field_table;

/* Each key must be in one of the tables, which end with a NULL one. Absent keys change nothing.
 * Messages put `where`, such as "cpu.", before the key. */
deputy_status fields_read(const deputy_core *core, json_t *object, const char *where,
                          const field_table *tables);

/* Neither depends on the locale. */
bool fields_parse_number(const char *text, double *out);
bool fields_parse_flag(const char *text, bool *out);

/* Adds a word to a comma-separated list, as far as it fits. */
void fields_append(char *list, size_t size, const char *word);

#endif
