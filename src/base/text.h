/* Strings, including those that users and models supply. */
#ifndef DEPUTY_BASE_TEXT_H
#define DEPUTY_BASE_TEXT_H

#include "base/number.h"

#include <deputy/types.h>

#include <jansson.h>

/* Copies `text`, cut to fit, with control characters and invalid UTF-8 spelled as \xNN. */
void text_escape(char *out, size_t size, const char *text);

/* Java hands C a character beyond U+FFFF as two halves of three bytes each. This makes UTF-8 of
 * them, in place, and leaves all else as it is. */
void text_join_surrogates(char *text);

/* snprintf for text that may be cut to fit. Returns `out`. */
char *text_format(char *out, size_t size, const char *format, ...) DEPUTY_PRINTF(3, 4);

/* A JSON string of any bytes: invalid UTF-8 is spelled as \xNN. NULL if out of memory. */
json_t *text_json(const char *text);

#endif
