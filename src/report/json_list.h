/* Building JSON arrays where any allocation may fail. */
#ifndef DEPUTY_REPORT_JSON_LIST_H
#define DEPUTY_REPORT_JSON_LIST_H

#include <jansson.h>

/* Takes both references. On failure, or if either is NULL, it frees them and gives NULL. */
static inline json_t *json_list_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

#endif
