/* The report as JSON, and any rendering as a file. */
#include "report/report.h"

#include "base/text.h"
#include "os/file.h"
#include "report/fields.h"
#include "report/writer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A line for each node, slice and event keeps a large report small, and suits grep and diff. */
static void write_member(writer *w, const char *key, const json_t *value)
{
    json_t *name = text_json(key);
    write_json(w, name);
    json_decref(name);
    write_format(w, ": ");
    if (json_array_size(value) == 0) {
        write_json(w, value);
        return;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        write_format(w, "%s\n    ", i == 0 ? "[" : ",");
        write_json(w, json_array_get(value, i));
    }
    write_format(w, "\n  ]");
}

deputy_status report_json(const json_t *report, char **out)
{
    *out = NULL;
    TRY(report_check_schema(report));
    writer w = writer_start();
    const char *key, *before = "{";
    json_t *value;
    json_object_foreach ((json_t *)report, key, value) {
        write_format(&w, "%s\n  ", before);
        write_member(&w, key, value);
        before = ",";
    }
    write_format(&w, "\n}\n");
    return writer_finish(&w, out);
}

deputy_status report_save(const char *path, int session_number, const char *text)
{
    writer w = writer_start();
    for (const char *c = path; *c; c++) {
        if (c[0] == '%' && (c[1] == 'p' || c[1] == 'n'))
            write_format(&w, "%d", *++c == 'p' ? (int)getpid() : session_number);
        else
            write_bytes(&w, c, 1);
    }
    char *expanded;
    TRY(writer_finish(&w, &expanded));
    deputy_status status = file_replace(expanded, text, strlen(text), 0666);
    free(expanded);
    return status;
}
