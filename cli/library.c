#include "library.h"

#include <math.h>

deputy_status library_call(deputy_status status)
{
    return status == DEPUTY_OK ? status : fail(status, "%s", deputy_message());
}

const char *reply_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double reply_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

deputy_status reply_parse(char *text, json_t **out)
{
    *out = json_loads(text, 0, NULL);
    deputy_free(text);
    return *out ? DEPUTY_OK : fail_memory();
}
