/* Finding out about the one backend that the options name, with generated models. */
#ifndef DEPUTY_PROBE_PROBE_H
#define DEPUTY_PROBE_PROBE_H

#include "options/options.h"

#include <jansson.h>

/* As deputy_conform. */
MUST_CHECK deputy_status probe_conform(const options *o, const char *cases, const char *known_path,
                                       json_t **out);
/* As deputy_profile. */
MUST_CHECK deputy_status probe_profile(const options *o, json_t **out);

#endif
