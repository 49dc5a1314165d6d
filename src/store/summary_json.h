/* A plan's summary as JSON. It is stored in the form that the report shows. */
#ifndef DEPUTY_STORE_SUMMARY_JSON_H
#define DEPUTY_STORE_SUMMARY_JSON_H

#include "plan/summary.h"
#include "store/schema.h"

extern const schema plan_summary_schema;

/* A new object, or NULL when out of memory:
 *
 *   region   the fields of the report's region that do not change while the plan serves
 *   slices   the report's, without `region`, and with positions in the region as `nodes`
 *   advice   likewise
 *   nodes    for each position, the fields of the report's node that depend on the plan
 *   notices  for each, its kind, its target and its text */
json_t *summary_json_write(const plan_summary *s);

#endif
