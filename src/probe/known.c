#include "probe/known.h"

#include "backend/registry.h"
#include "base/text.h"
#include "os/file.h"
#include "os/paths.h"

#include <fnmatch.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FILE_BYTES (1 << 20)

static deputy_status read_entry(known_list *k, json_t *entry)
{
    known_fault fault = {.mode = "*", .device = "*", .outcome = CASE_WRONG};
    const char *outcome = NULL;
    json_t *globs = NULL;
    json_error_t error;
    if (json_unpack_ex(entry, &error, JSON_STRICT, "{s:o, s:s, s:s, s?s, s?s, s?b}", "cases",
                       &globs, "outcome", &outcome, "reason", &fault.reason, "mode", &fault.mode,
                       "device", &fault.device, "sometimes", &fault.sometimes) != 0)
        return fail(DEPUTY_INVALID, "%s", error.text);
    while (strcmp(outcome, case_outcome_names[fault.outcome]) != 0)
        if (++fault.outcome == CASE_OUTCOME_COUNT)
            return fail(DEPUTY_INVALID, "the outcome is \"%s\": use wrong, failed, crashed or hung",
                        outcome);
    if (json_array_size(globs) == 0 || !fault.reason[0])
        return fail(DEPUTY_INVALID, "it needs a list of cases, and a reason");
    fault.mode = pool_text(&k->pool, fault.mode);
    fault.device = pool_text(&k->pool, fault.device);
    fault.reason = pool_text(&k->pool, fault.reason);
    for (size_t i = 0; i < json_array_size(globs); i++) {
        const char *glob = json_string_value(json_array_get(globs, i));
        if (!glob)
            return fail(DEPUTY_INVALID, "its cases must be text");
        fault.cases = pool_text(&k->pool, glob);
        k->faults[k->count++] = fault;
    }
    return k->pool.failed ? fail_memory() : DEPUTY_OK;
}

static deputy_status read_entries(known_list *k, const json_t *file)
{
    const json_t *entries = json_object_get(file, "faults");
    if (json_integer_value(json_object_get(file, "schema")) != 1 || !json_is_array(entries))
        return fail(DEPUTY_INVALID, "it needs \"schema\": 1 and a list of \"faults\"");
    size_t room = 0;
    for (size_t i = 0; i < json_array_size(entries); i++)
        room += json_array_size(json_object_get(json_array_get(entries, i), "cases"));
    k->faults = POOL_NEW(&k->pool, known_fault, room);
    if (!k->faults)
        return fail_memory();
    for (size_t i = 0; i < json_array_size(entries); i++)
        TRY(status_context(read_entry(k, json_array_get(entries, i)), "fault %zu", i + 1));
    return DEPUTY_OK;
}

deputy_status known_read(const char *path, const char *kind, known_list *out)
{
    char name[NAME_MAX], installed[PATH_MAX];
    if (!path) {
        backend_kind found; /* `kind` may be an alias. */
        TRY(registry_find(kind, &out->pool, &found));
        text_format(name, sizeof name, "known-faults/%s.json", found.name);
        if (paths_installed(name, installed, sizeof installed) != DEPUTY_OK)
            return DEPUTY_OK;
        path = installed;
    }
    char *text = NULL;
    TRY(file_read_text(path, MAX_FILE_BYTES, &text));
    json_error_t error;
    json_t *file = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    free(text);
    if (!file)
        return fail(DEPUTY_INVALID, "%s:%d: %s", path, error.line, error.text);
    deputy_status status = status_context(read_entries(out, file), "%s", path);
    json_decref(file);
    return status;
}

const char *known_note(known_list *k, const case_run *e, uint32_t mode, case_outcome outcome)
{
    const deputy_capabilities *about = e->subject->about;
    const char *reason = NULL;
    for (known_fault *f = k->faults; f < k->faults + k->count; f++) {
        if (fnmatch(f->cases, e->the_case->name, 0) || fnmatch(f->device, about->device, 0) ||
            fnmatch(f->mode, about->modes[mode].name, 0))
            continue;
        f->was_tried |= outcome != CASE_SKIPPED;
        f->was_seen |= f->outcome == outcome;
        reason = f->outcome == outcome ? f->reason : reason;
    }
    return reason;
}

static bool names_a_case(const char *glob)
{
    for (deputy_format format = DEPUTY_TFLITE; format <= DEPUTY_ONNX; format++)
        for (probe_case c = {0}; case_next(format, &c);)
            if (fnmatch(glob, c.name, 0) == 0)
                return true;
    return false;
}

bool known_is_stale(const known_fault *f)
{
    return !f->was_seen && ((f->was_tried && !f->sometimes) || !names_a_case(f->cases));
}
