/* What the library lists: the backends, and the cache. */
#ifndef DEPUTY_CLI_LISTINGS_H
#define DEPUTY_CLI_LISTINGS_H

#include "command.h"

#include <jansson.h>

typedef deputy_status lister(const deputy_options *options, char **out);
MUST_CHECK deputy_status listings_fetch(const command_line *call, lister *list, json_t **out);

#endif
