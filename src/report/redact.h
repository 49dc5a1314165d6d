/* Takes what is the user's out of text that others will read. A driver's message may quote anything
 * that its process could see, so this goes both by known values and by what text looks like. */
#ifndef DEPUTY_REPORT_REDACT_H
#define DEPUTY_REPORT_REDACT_H

#include "options/options.h"

#include <jansson.h>

typedef struct redactor redactor;

/* It learns the names of the user and the host, the working directory, the environment's values,
 * and the names and option values that `o` gives to backends. */
MUST_CHECK deputy_status redactor_create(const options *o, redactor **out);
void redactor_destroy(redactor *r); /* NULL is allowed. */

/* Changes every string in `value`, except under the keys that hold only Deputy's own words. */
MUST_CHECK deputy_status redact_json(const redactor *r, json_t *value);

#endif
