/* What Deputy wrote and reads back: cache entries, bundles and reports. */
#include "fuzz.h"

#include "os/file.h"
#include "report/report.h"
#include "store/bundle.h"
#include "store/findings_entry.h"
#include "store/folder.h"
#include "store/plan_entry.h"

#include <string.h>

static const hash key = {1, 2};
static const char payload[] = "the bytes of a compiled slice";

/* A checksum would stop random bytes at the door, so the input says how to damage a sound file: by
 * how much to cut it, and then three bytes for each place and the bits to flip there. */
static void damage(const char *path, fuzz_input in)
{
    void *file = NULL;
    size_t bytes = 0;
    HOLDS(succeeds(file_read(path, 1 << 16, &file, &bytes)) && bytes > 0);
    for (size_t at = 1; at + 3 <= in.bytes; at += 3)
        ((uint8_t *)file)[(in.data[at] << 8 | in.data[at + 1]) % bytes] ^= in.data[at + 2];
    size_t cut = in.bytes && in.data[0] > 127 ? (in.data[0] - 127U) * bytes / 128 : 0;
    write_file(path, file, bytes - cut);
    free(file);
}

static bool is_payload(const void *data, size_t bytes)
{
    return bytes == sizeof payload && memcmp(data, payload, bytes) == 0;
}

void fuzz_cache_entry(fuzz_input in)
{
    store *s = NULL;
    char path[PATH_MAX];
    HOLDS(succeeds(store_open("cache", 1 << 20, NULL, &s)));
    store_put(s, ENTRY_SLICE, key, "label", payload, sizeof payload);
    damage(folder_entry_path(s, ENTRY_SLICE, key, path), in);
    json_t *list = NULL;
    HOLDS(succeeds(store_list(s, &list)));
    json_decref(list);
    void *data = NULL;
    size_t bytes = 0;
    HOLDS(!store_get(s, ENTRY_SLICE, key, &data, &bytes) || is_payload(data, bytes));
    free(data);
    store_close(s);
}

void fuzz_bundle(fuzz_input in)
{
    bundle *b = NULL;
    HOLDS(succeeds(bundle_create(&b)));
    HOLDS(succeeds(bundle_add(b, ENTRY_PLAN, key, "label", "", 0)));
    HOLDS(succeeds(bundle_add(b, ENTRY_SLICE, key, "label", payload, sizeof payload)));
    HOLDS(succeeds(bundle_write(b, "bundle")));
    bundle_destroy(b);
    damage("bundle", in);
    const void *data = NULL;
    size_t bytes = 0;
    if (succeeds(bundle_read("bundle", &b)))
        HOLDS(bundle_get(b, ENTRY_SLICE, key, &data, &bytes) && is_payload(data, bytes));
    bundle_destroy(b);
}

/* What an entry holds, once its checksum has passed. */
void fuzz_findings(fuzz_input in)
{
    findings f = {0};
    HOLDS(succeeds(findings_init(&f, 3, 3))); /* As in the seed. */
    if (findings_entry_read(&f, in.text, in.bytes)) {
        char *text = findings_entry_write(&f);
        HOLDS(text && findings_entry_read(&f, text, strlen(text)));
        free(text);
    }
    findings_destroy(&f);
}

void fuzz_plan(fuzz_input in)
{
    pool memory = {0};
    stored_plan stored;
    if (succeeds(plan_entry_read(in.text, in.bytes, &memory, &stored))) {
        char *text = plan_entry_write(&stored);
        HOLDS(text && succeeds(plan_entry_read(text, strlen(text), &memory, &stored)));
        free(text);
    }
    pool_free(&memory);
}

/* Nothing in a report may reach a terminal as an escape sequence. */
static void check_text(deputy_status status, char **text)
{
    if (succeeds(status))
        HOLDS(!strchr(*text, '\033'));
    free(*text);
    *text = NULL;
}

void fuzz_report(fuzz_input in)
{
    static json_t *first; /* The seed, for the other side of a comparison. */
    json_t *report = json_loads(in.text, 0, NULL);
    if (!report)
        return;
    first = first ? first : json_incref(report);
    char *text = NULL;
    bool regressed = false;
    check_text(report_text(report, &text), &text);
    check_text(report_inspection(report, &text), &text);
    check_text(report_html(report, &text), &text);
    check_text(report_diff(first, report, 0.1, &text, &regressed), &text);
    check_text(report_diff(report, first, 0.1, &text, &regressed), &text);
    json_decref(report);
}
