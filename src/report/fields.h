/* Reading a report that cannot be trusted, and spelling its values for people. */
#ifndef DEPUTY_REPORT_FIELDS_H
#define DEPUTY_REPORT_FIELDS_H

#include "base/status.h"

#include <jansson.h>

/* Refuses anything but a report of the schema that this release knows. */
MUST_CHECK deputy_status report_check_schema(const json_t *report);

/* `object` may be anything, even NULL. What is not there is "" or NaN. */
const char *field_text(const json_t *object, const char *key);
double field_number(const json_t *object, const char *key);
bool field_is(const json_t *object, const char *key, const char *text);

/* Runs with `item` as each element of the array `object`.`key`, if there is one. */
#define FOR_EACH(item, object, key)                                                                \
    for (size_t item##_at = 0; ((item) = json_array_get(json_object_get(object, key), item##_at)); \
         item##_at++)

size_t field_count(const json_t *object, const char *key);

/* Returned by value, so that several can be arguments of one call: spell_ms(t).text. */
typedef struct words {
    char text[512];
} words;

#define NAME_WIDTH 40
#define SENTENCE_WIDTH 200

/* Safe on a terminal, and with its middle left out if it has more than `width` bytes. */
words spell_text(const char *text, size_t width);
words spell_field(const json_t *object, const char *key, size_t width);
words spell_node(const json_t *node);

/* Each spells NaN as "-". */
words spell_number(double value, const char *unit); /* To three significant digits or more. */
words spell_ms(double ms);
words spell_percent(double share);
words spell_amount(double value, const char *unit); /* With k, M, G or T. */
/* "1 node", "2 nodes". */
words spell_count(double count, const char *noun);

/* In order of weakness. */
typedef enum source { SOURCE_MEASURED, SOURCE_ESTIMATED, SOURCE_SIMULATED, SOURCE_UNKNOWN } source;

source field_source(const json_t *object, const char *key);
const char *source_name(source s);
/* Follows `figure` with its source, unless that is "measured" or there is no figure. */
words spell_sourced(words figure, source s);

#endif
