/* What comes back from deputy.h: its messages, and its replies in JSON. */
#ifndef DEPUTY_CLI_LIBRARY_H
#define DEPUTY_CLI_LIBRARY_H

#include "base/status.h"

#include <deputy/deputy.h>

#include <jansson.h>

/* Wraps a call of deputy.h, so that its message becomes the command's. */
MUST_CHECK deputy_status library_call(deputy_status status);

/* Frees the text, which came from the library. */
MUST_CHECK deputy_status reply_parse(char *text, json_t **out);
/* These give "" or NaN for a field that is missing or of another type. */
const char *reply_text(const json_t *object, const char *key);
double reply_number(const json_t *object, const char *key);

#endif
