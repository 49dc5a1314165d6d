/* op:GLOB, name:GLOB, index:N and index:N-M. */
#include "options/option_table.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static bool read_index(const char **text, int32_t *out)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > 9)
        return false;
    *out = (int32_t)strtol(*text, NULL, 10);
    *text += digits;
    return true;
}

static deputy_status parse_range(const char *text, pattern *out)
{
    bool read = read_index(&text, &out->first);
    out->last = out->first;
    if (read && *text == '-') {
        text++;
        read = read_index(&text, &out->last);
    }
    if (!read || *text || out->last < out->first)
        return fail(DEPUTY_INVALID, "\"%.200s\" is not like index:17 or index:17-23", out->text);
    return DEPUTY_OK;
}

static deputy_status parse_pattern(const char *text, pattern *out)
{
    static const char *const prefixes[] = {
        [PATTERN_OP] = "op:", [PATTERN_NAME] = "name:", [PATTERN_INDEX] = "index:"};
    out->text = text;
    for (size_t kind = 0; kind < COUNT_OF(prefixes); kind++) {
        size_t length = strlen(prefixes[kind]);
        if (strncmp(text, prefixes[kind], length) != 0 || !text[length])
            continue;
        out->kind = (pattern_kind)kind;
        if (kind == PATTERN_INDEX)
            return parse_range(text + length, out);
        out->glob = text + length;
        return DEPUTY_OK;
    }
    return fail(DEPUTY_INVALID,
                "\"%.200s\" is not a pattern, such as op:CONV_2D, name:decoder/* or index:17-23",
                text);
}

static deputy_status parse_pin(char *text, pattern *out)
{
    char *equals = strrchr(text, '=');
    if (!equals || !equals[1])
        return fail(DEPUTY_INVALID, "\"%.200s\" names no target; write PATTERN=TARGET", text);
    *equals = '\0';
    out->target = words_trim(equals + 1);
    return parse_pattern(words_trim(text), out);
}

deputy_status patterns_parse(pool *p, const char *list, bool pins, const pattern **out,
                             uint32_t *out_count)
{
    uint32_t count = 0;
    char **items = words_split(p, list, &count);
    pattern *patterns = POOL_NEW(p, pattern, count);
    if (!items || !patterns)
        return fail_memory();
    for (uint32_t i = 0; i < count; i++)
        TRY(pins ? parse_pin(items[i], &patterns[i]) : parse_pattern(items[i], &patterns[i]));
    *out = patterns;
    *out_count = count;
    return DEPUTY_OK;
}

/* A name copied from a report matches itself, even with [ or \ in it. */
static bool name_matches(const char *glob, const char *name)
{
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

bool pattern_matches(const pattern *p, const deputy_graph *view, const deputy_node *node)
{
    if (p->kind == PATTERN_INDEX)
        return node->index >= p->first && node->index <= p->last;
    if (p->kind == PATTERN_OP)
        return words_equal(p->glob, node->op) || name_matches(p->glob, node->op);
    for (uint32_t i = 0; i < node->output_count; i++) {
        int32_t output = node->outputs[i];
        if (output != DEPUTY_NO_TENSOR && name_matches(p->glob, view->tensors[output].name))
            return true;
    }
    return name_matches(p->glob, node->name);
}
