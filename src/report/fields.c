#include "report/fields.h"

#include "base/text.h"
#include "report/report.h"

#include <math.h>
#include <string.h>

static const char *const source_names[] = {"measured", "estimated", "simulated", "unknown source"};

deputy_status report_check_schema(const json_t *report)
{
    double schema = field_number(report, "schema");
    if (isnan(schema))
        return fail(DEPUTY_INVALID, "this is not a Deputy report: it has no \"schema\" number; "
                                    "write one with --report FILE.json");
    if (schema != REPORT_SCHEMA)
        return fail(DEPUTY_INVALID,
                    "the report has schema %g, and this release reads schema %d; use the release "
                    "of Deputy that wrote it",
                    schema, REPORT_SCHEMA);
    return DEPUTY_OK;
}

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double field_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(field_text(object, key), text) == 0;
}

size_t field_count(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

words spell_text(const char *text, size_t width)
{
    words w;
    size_t length = strlen(text);
    if (length <= width) {
        text_escape(w.text, sizeof w.text, text);
        return w;
    }
    size_t head = width / 3, tail = length - (width - head - 3);
    while (head > 0 && (text[head] & 0xc0) == 0x80)
        head--;
    while ((text[tail] & 0xc0) == 0x80)
        tail++;
    words cut;
    text_format(cut.text, sizeof cut.text, "%.*s...%s", (int)head, text, text + tail);
    text_escape(w.text, sizeof w.text, cut.text);
    return w;
}

words spell_field(const json_t *object, const char *key, size_t width)
{
    return spell_text(field_text(object, key), width);
}

words spell_node(const json_t *node)
{
    /* TFLite names a fused node after all of its parts, joined by semicolons. */
    const char *name = field_text(node, field_is(node, "name", "") ? "op" : "name");
    size_t length = strlen(name) > NAME_WIDTH ? strcspn(name, ";") : NAME_WIDTH;
    words first, w;
    text_format(first.text, sizeof first.text, "%.*s", (int)length, name);
    text_format(w.text, sizeof w.text, "#%s %s", spell_count(field_number(node, "index"), "").text,
                spell_text(first.text, NAME_WIDTH + 8).text);
    return w;
}

words spell_number(double value, const char *unit)
{
    words w = {"-"};
    double size = fabs(value);
    if (!isfinite(value))
        return w;
    if (size >= 999.5 && size < 1e12)
        text_format(w.text, sizeof w.text, "%.0f%s", value, unit);
    else
        text_format(w.text, sizeof w.text, "%.3g%s", value, unit);
    return w;
}

words spell_ms(double ms)
{
    return spell_number(ms, " ms");
}

words spell_percent(double share)
{
    return spell_number(100 * share, "%");
}

words spell_amount(double value, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    size_t power = 0;
    for (; fabs(value) >= 999.5 && power + 1 < COUNT_OF(prefixes); power++)
        value /= 1000;
    char suffix[32];
    return spell_number(value, text_format(suffix, sizeof suffix, " %s%s", prefixes[power], unit));
}

words spell_count(double count, const char *noun)
{
    words w = {"-"};
    if (isfinite(count))
        text_format(w.text, sizeof w.text, "%.15g%s%s%s", count, noun[0] ? " " : "", noun,
                    noun[0] && count != 1 ? "s" : "");
    return w;
}

source field_source(const json_t *object, const char *key)
{
    source s = SOURCE_MEASURED;
    while (s < SOURCE_UNKNOWN && !field_is(object, key, source_names[s]))
        s++;
    return s;
}

const char *source_name(source s)
{
    return source_names[s];
}

words spell_sourced(words figure, source s)
{
    if (s == SOURCE_MEASURED || strcmp(figure.text, "-") == 0)
        return figure;
    words w;
    text_format(w.text, sizeof w.text, "%s (%s)", figure.text, source_name(s));
    return w;
}
