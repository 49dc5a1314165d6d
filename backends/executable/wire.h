/* backend.h's structs as the protocol's JSON. docs/executable-backends.md defines it. */
#ifndef DEPUTY_EXECUTABLE_WIRE_H
#define DEPUTY_EXECUTABLE_WIRE_H

#include <deputy/backend.h>
#include <private/macros.h>

#include <jansson.h>

#define PROTOCOL_VERSION 1

extern const deputy_core *core;

/* These give a new reference, or NULL if out of memory. wire_append takes both of its own. */
json_t *wire_append(json_t *array, json_t *item);
json_t *wire_shape(const deputy_shape *shape);
json_t *wire_graph(const deputy_graph *graph);
json_t *wire_opening(const deputy_open_arguments *arguments, const char *argument);

deputy_status wire_read_capabilities(const json_t *reply, deputy_capabilities *out);
deputy_status wire_read_verdicts(const json_t *reply, uint32_t count, deputy_verdict *out);
deputy_cost wire_read_cost(const json_t *cost);
/* 0 unless it is a number that is not negative. */
int64_t wire_read_count(const json_t *number);
/* The list under `key`, which must have an item for each node. */
deputy_status wire_read_list(const json_t *reply, const char *key, uint32_t count,
                             const json_t **out);
/* The failure that a reply reports, if it does. */
deputy_status wire_read_error(const json_t *reply);
/* True if this is a log line and no reply, in which case it has been logged. */
bool wire_read_log(const json_t *line);

#endif
