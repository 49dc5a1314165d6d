#include "options/changes.h"

#include "options/option_table.h"

#include <stdlib.h>
#include <string.h>

static bool differ(const option_row *row, const options *a, const options *b)
{
    return !hash_equal(option_hash(row, a), option_hash(row, b));
}

deputy_status options_check_change(const options *before, const options *after, bool *out_differs)
{
    for (const option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (!differ(row, before, after))
            continue;
        if (row->effect == NEEDS_RELOAD)
            return fail(DEPUTY_INVALID,
                        "%s%s cannot change while the model is loaded; load it again", row->key,
                        row->kind == OPTION_BACKENDS ? " and their options" : "");
        *out_differs = true;
    }
    return DEPUTY_OK;
}

bool options_differ_in_aims(const options *a, const options *b)
{
    for (const option_row *row = option_rows; row < option_rows + option_row_count; row++)
        if (row->effect == IS_AIM && differ(row, a, b))
            return true;
    return false;
}

deputy_status given_set_list(deputy_options *given, const char *list)
{
    char *text = strdup(list), *rest = NULL;
    if (!text)
        return fail_memory();
    deputy_status status = DEPUTY_OK;
    for (char *item = strtok_r(text, ";", &rest); item && status == DEPUTY_OK;
         item = strtok_r(NULL, ";", &rest)) {
        char *value = strchr(item, '=');
        if (value)
            *value++ = '\0';
        item = words_trim(item);
        if (item[0])
            status = value ? given_set(given, item, words_trim(value), false)
                           : fail(DEPUTY_INVALID, "\"%s\" is not KEY=VALUE", item);
    }
    free(text);
    return status;
}
