/* The report as one page. The page draws itself from the JSON: see page/. */
#include "report/report.h"

#include "report/sections.h"

#include <stdlib.h>
#include <string.h>

/* page/page.html with its styles and scripts inside, from build.cmake. */
extern const unsigned char report_page[];

static void write_as_text(writer *w, const json_t *report, void (*part)(writer *, const json_t *))
{
    static const escaping in_elements = {"<>&", {"&lt;", "&gt;", "&amp;"}};
    writer plain = writer_start();
    part(&plain, report);
    char *text;
    if (writer_finish(&plain, &text) == DEPUTY_OK)
        write_escaped(w, text, strlen(text), &in_elements);
    else
        w->failed = true;
    free(text);
}

static void write_plain_text(writer *w, const json_t *report)
{
    char *text;
    if (report_text(report, &text) == DEPUTY_OK)
        write_bytes(w, text, strlen(text));
    else
        w->failed = true;
    free(text);
}

/* In the order in which the page has them. */
static const struct blank {
    const char *marker;
    void (*fill)(writer *, const json_t *);
    bool is_text;
} blanks[] = {
    {"{{heading}}", write_heading, true}, {"{{heading}}", write_heading, true},
    {"{{verdict}}", write_verdict, true}, {"{{text}}", write_plain_text, true},
    {"{{report}}", write_json, false},
};

deputy_status report_html(const json_t *report, char **out)
{
    *out = NULL;
    TRY(report_check_schema(report));
    writer w = writer_start();
    const char *rest = (const char *)report_page;
    for (const struct blank *b = blanks; b < blanks + COUNT_OF(blanks); b++) {
        const char *marker = strstr(rest, b->marker);
        if (!marker)
            continue;
        write_bytes(&w, rest, (size_t)(marker - rest));
        rest = marker + strlen(b->marker);
        if (b->is_text)
            write_as_text(&w, report, b->fill);
        else
            b->fill(&w, report);
    }
    write_bytes(&w, rest, strlen(rest));
    return writer_finish(&w, out);
}
