/* [NAME=]KIND[:ARGUMENT] */
#include "options/option_table.h"

#include <string.h>

#define MAX_NAME_LENGTH 31

size_t spec_name_length(const char *text)
{
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
}

static deputy_status parse_spec(char *text, backend_spec *out)
{
    char *name_end = text + spec_name_length(text);
    char *kind = *name_end == '=' ? name_end + 1 : text;
    char *kind_end = kind + spec_name_length(kind);
    if (name_end == text || kind_end == kind || (*kind_end && *kind_end != ':'))
        return fail(DEPUTY_INVALID,
                    "\"%.200s\" is not [NAME=]KIND[:ARGUMENT]; `deputy backends` lists the kinds",
                    text);
    if (name_end - text > MAX_NAME_LENGTH || kind_end - kind > MAX_NAME_LENGTH)
        return fail(DEPUTY_INVALID, "in \"%.200s\", a name or kind is over %d letters long", text,
                    MAX_NAME_LENGTH);
    *out = (backend_spec){.name = text, .kind = kind, .argument = *kind_end ? kind_end + 1 : ""};
    *name_end = '\0';
    *kind_end = '\0';
    return DEPUTY_OK;
}

static deputy_status check_name(const backend_spec *specs, uint32_t last)
{
    const char *name = specs[last].name;
    if (words_equal(name, "cpu") || words_equal(name, "host"))
        return fail(DEPUTY_INVALID, "the name \"%s\" is taken; choose another with NAME=KIND",
                    name);
    for (uint32_t i = 0; i < last; i++)
        if (words_equal(specs[i].name, name))
            return fail(DEPUTY_INVALID, "two backends are named \"%s\"; name one with NAME=%s",
                        name, specs[last].kind);
    if (last == MAX_BACKENDS - 1)
        return fail(DEPUTY_INVALID, "at most %d backends can be named", MAX_BACKENDS - 1);
    return DEPUTY_OK;
}

deputy_status specs_parse(pool *p, const char *list, const backend_spec **out, uint32_t *out_count)
{
    uint32_t item_count = 0, count = 0;
    char **items = words_split(p, list, &item_count);
    backend_spec *specs = POOL_NEW(p, backend_spec, MAX_BACKENDS);
    if (!items || !specs)
        return fail_memory();
    for (uint32_t i = 0; i < item_count; i++) {
        if (words_equal(items[i], "cpu"))
            continue;
        TRY(parse_spec(items[i], &specs[count]));
        TRY(check_name(specs, count++));
    }
    *out = specs;
    *out_count = count;
    return DEPUTY_OK;
}
