#include "report/diagnosis.h"

#include "base/text.h"
#include "os/file.h"
#include "os/paths.h"
#include "os/system.h"
#include "os/system_device.h"
#include "report/backends.h"
#include "report/fields.h"
#include "report/json_list.h"
#include "report/redact.h"

#include <private/braces.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

struct diagnosis {
    const char *path;
    redactor *redactor;
    json_t *root;
};

/* Takes the value, which is NULL if memory ran out. Without a key, it joins the checks. */
static deputy_status put(diagnosis *d, const char *key, json_t *value)
{
    deputy_status status = value ? redact_json(d->redactor, value) : fail_memory();
    if (status == DEPUTY_OK && (key ? json_object_set(d->root, key, value)
                                    : json_array_append(json_object_get(d->root, "checks"), value)))
        status = fail_memory();
    json_decref(value);
    return status;
}

/* Frees the text. */
static json_t *parse(char *text)
{
    json_t *value = json_loads(text, 0, NULL);
    free(text);
    return value;
}

/* ---- The system ----------------------------------------------------------------------------- */

/* A node that is there but closed to this user is the usual reason why no device is found. */
static json_t *device_nodes_json(void)
{
    char path[PATH_MAX];
    bool is_installed = paths_installed("doctor/device-nodes.json", path, sizeof path) == DEPUTY_OK;
    json_t *patterns = is_installed ? json_load_file(path, 0, NULL) : NULL, *nodes = json_array();
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        glob_t found = {0};
        braces_glob(json_string_value(json_array_get(patterns, i)), &found);
        for (size_t k = 0; k < found.gl_pathc; k++)
            nodes = json_list_append(nodes, json_pack("{s:o, s:b}", "path",
                                                      text_json(found.gl_pathv[k]), "may_open",
                                                      access(found.gl_pathv[k], R_OK | W_OK) == 0));
        globfree(&found);
    }
    json_decref(patterns);
    return nodes;
}

static json_t *distribution_json(void)
{
    char *text = NULL;
    if (file_read_text("/etc/os-release", 1 << 16, &text) != DEPUTY_OK)
        return json_null();
    char name[128] = "";
    const char *line = strstr(text, "PRETTY_NAME=");
    bool is_named = line && sscanf(line, "PRETTY_NAME=\"%127[^\"]", name) == 1;
    json_t *value = is_named ? text_json(name) : json_null();
    free(text);
    return value;
}

static json_t *system_json(void)
{
    char names[DEVICE_NAMES_SIZE];
    struct utsname about = {0};
    uname(&about);
    // clang-format off
    return json_pack("{s:o, s:o, s:{s:o}, s:o, s:i, s:o, s:i, s:o}",
        "device_names", text_json(system_device_names(names)),
        "distribution", distribution_json(),
        "kernel", "version", text_json(about.release),
        "processor", text_json(system_processor()),
        "cores", (int)sysconf(_SC_NPROCESSORS_ONLN),
        "memory_mb", number_json(system_read_figure("/proc/meminfo", "MemTotal:") / 1024),
        "page_bytes", (int)sysconf(_SC_PAGESIZE),
        "device_nodes", device_nodes_json());
    // clang-format on
}

static json_t *option_keys_json(const options *o)
{
    json_t *keys = json_array();
    for (uint32_t i = 0; i < o->backend_option_count; i++)
        keys = json_list_append(keys, text_json(o->backend_options[i].key));
    return keys;
}

deputy_status diagnosis_create(const options *o, const char *path, diagnosis **out)
{
    diagnosis *d = *out = calloc(1, sizeof *d);
    if (!d)
        return fail_memory();
    d->path = path;
    d->root =
        json_pack("{s:i, s:s, s:n, s:n, s:n, s:[], s:[]}", "schema", 1, "version", DEPUTY_VERSION,
                  "running", "system", "backend_options", "backends", "checks");
    TRY(d->root ? redactor_create(o, &d->redactor) : fail_memory());
    TRY(put(d, "system", system_json()));
    return put(d, "backend_options", option_keys_json(o));
}

void diagnosis_destroy(diagnosis *d)
{
    if (!d)
        return;
    redactor_destroy(d->redactor);
    json_decref(d->root);
    free(d);
}

/* ---- Findings ------------------------------------------------------------------------------- */

deputy_status diagnosis_add_inventory(diagnosis *d, const inventory *all)
{
    char *text = NULL;
    TRY(report_inventory(all, &text));
    json_t *listing = parse(text);
    deputy_status status = put(d, "backends", json_incref(json_object_get(listing, "backends")));
    json_decref(listing);
    return status;
}

deputy_status diagnosis_add_result(diagnosis *d, const char *name, checkup_result *result)
{
    static const char *const outcomes[] = {"passed", "skipped", "failed"};
    json_t *details = result->details;
    result->details = NULL;
    // clang-format off
    return put(d, NULL, json_pack("{s:o, s:s, s:s, s:o, s:o?}",
        "backend", text_json(name),
        "check", result->check,
        "outcome", outcomes[result->outcome],
        "text", text_json(result->text),
        "details", details));
    // clang-format on
}

deputy_status diagnosis_of_conformance(const conformance *c, checkup_result *out)
{
    int counts[CASE_OUTCOME_COUNT] = {0}, known = 0;
    const conformance_row *first = NULL;
    for (const conformance_row *r = c->rows; r; r = r->next) {
        known += r->known != NULL;
        counts[r->outcome] += !r->known;
        first = !first && case_is_fault(r->outcome) && !r->known ? r : first;
    }
    char *end = out->text + sizeof out->text, *at = out->text;
    for (int i = 0; i < CASE_OUTCOME_COUNT; i++)
        if (counts[i])
            at += strlen(text_format(at, (size_t)(end - at), "%s%d %s", at > out->text ? ", " : "",
                                     counts[i], case_outcome_names[i]));
    if (known)
        at += strlen(text_format(at, (size_t)(end - at), ", %d known to be faulty", known));
    text_format(at, (size_t)(end - at), "%s%s%s", c->given_up ? ", and then it was given up" : "",
                first ? "; first, " : "", first ? first->text : "");
    out->outcome = c->unlisted_faults ? CHECKUP_FAILED : CHECKUP_PASSED;
    char *text = NULL;
    TRY(report_conformance(c, &text));
    return (out->details = parse(text)) ? DEPUTY_OK : fail_memory();
}

static bool is_fault(const json_t *reason)
{
    return field_is(reason, "code", "inaccurate") || field_is(reason, "code", "compile_failed") ||
           field_is(reason, "code", "run_failed") || field_is(reason, "code", "dropped");
}

void diagnosis_of_session(const json_t *report, bool is_served, checkup_result *out)
{
    const char *why = "no plan served", *fault = NULL, *op = "";
    bool lacks_ops = false;
    const json_t *item;
    FOR_EACH (item, report, "nodes") {
        const json_t *reason = json_object_get(item, "reason");
        if (is_fault(reason) && !fault) {
            fault = field_text(reason, "text");
            op = field_text(item, "op");
        }
        if (field_is(reason, "code", "hardware") ||
            strstr(field_text(reason, "code"), "supported")) {
            why = field_text(reason, "text");
            lacks_ops = true;
        }
    }
    FOR_EACH (item, report, "events")
        if (!is_served && !fault && !field_is(item, "level", "info") &&
            !field_is(item, "kind", "accepts_nothing"))
            fault = field_text(item, "text");
    if (is_served && !fault)
        return;
    out->outcome = lacks_ops && !fault ? CHECKUP_SKIPPED : CHECKUP_FAILED;
    text_format(out->text, sizeof out->text, "cpu answered%s%s: %s", op[0] ? " for " : "", op,
                fault ? fault : why);
}

deputy_status diagnosis_save(diagnosis *d, const char *running)
{
    TRY(put(d, "running", running ? text_json(running) : json_null()));
    char *text = json_dumps(d->root, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
    deputy_status status = text ? file_replace(d->path, text, strlen(text), 0666) : fail_memory();
    free(text);
    TRY(status);
    int descriptor = open(d->path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
    return DEPUTY_OK;
}
