/* deputy backends and deputy cache, which print what the library lists. */
#include "model.h"

#include "base/words.h"
#include "os/system_device.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define MEGABYTE (1024.0 * 1024)

deputy_status fetch_list(const invocation *call, lister *list, json_t **out)
{
    deputy_options *given = NULL;
    char *text = NULL;
    TRY(make_options(call, NULL, &given));
    deputy_status status = api(list(given, &text));
    deputy_options_destroy(given);
    return status == DEPUTY_OK ? parse_json(text, out) : status;
}

static deputy_status show_list(const invocation *call, lister *list, void (*print)(const json_t *))
{
    json_t *found = NULL;
    TRY(fetch_list(call, list, &found));
    if (flag_text(call, "json"))
        return print_json(found);
    print(found);
    json_decref(found);
    return DEPUTY_OK;
}

static void print_backend(const json_t *b, int width)
{
    bool usable = json_is_true(json_object_get(b, "usable"));
    const char *state = !usable                                       ? "unusable"
                        : json_is_true(json_object_get(b, "default")) ? "default"
                                                                      : "if named";
    printf("%-*s  %-8s  %s\n", width, SAFE(text_at(b, "name")), state, SAFE(text_at(b, "summary")));
    printf("%*s", width + 12, "");
    if (!usable) {
        char problem[2 * MESSAGE_SIZE];
        puts(escaped(problem, sizeof problem, text_at(b, "problem")));
        return;
    }
    printf("%s; %s", SAFE(text_at(b, "device")), SAFE(text_at(b, "version")));
    if (strcmp(text_at(b, "source"), "measured") != 0)
        printf("; %s", SAFE(text_at(b, "source")));
    const json_t *targets = json_object_get(b, "targets");
    for (size_t i = 0; json_array_size(targets) > 1 && i < json_array_size(targets); i++)
        printf("%s%s", i ? ", " : "; targets ", SAFE(text_at(json_array_get(targets, i), "name")));
    putchar('\n');
}

static void print_backends(const json_t *list)
{
    const json_t *backends = json_object_get(list, "backends");
    int width = 0;
    for (size_t i = 0; i < json_array_size(backends); i++) {
        int length = (int)strlen(SAFE(text_at(json_array_get(backends, i), "name")));
        width = length > width ? length : width;
    }
    for (int usable = 1; usable >= 0; usable--)
        for (size_t i = 0; i < json_array_size(backends); i++)
            if (json_is_true(json_object_get(json_array_get(backends, i), "usable")) == usable)
                print_backend(json_array_get(backends, i), width);
    char names[DEVICE_NAMES_SIZE];
    printf("\nA config file can know this device as: %s\n", SAFE(system_device_names(names)));
}

static deputy_status backends(invocation *call)
{
    return show_list(call, deputy_list_backends, print_backends);
}

static void print_cache(const json_t *list)
{
    const json_t *entries = json_object_get(list, "entries");
    size_t count = json_array_size(entries);
    if (count)
        printf("%-8s  %10s  %-16s  %s\n", "kind", "bytes", "last used", "for");
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(entries, i);
        time_t used = (time_t)json_integer_value(json_object_get(entry, "used"));
        struct tm local;
        char when[32] = "";
        if (localtime_r(&used, &local))
            strftime(when, sizeof when, "%Y-%m-%d %H:%M", &local);
        printf("%-8s  %10.0f  %-16s  %s\n", SAFE(text_at(entry, "kind")), number_at(entry, "bytes"),
               when, SAFE(text_at(entry, "label")));
    }
    if (text_at(list, "folder")[0])
        printf("%zu %s in %s: %.1f MB of at most %.0f\n", count, count == 1 ? "entry" : "entries",
               SAFE(text_at(list, "folder")), number_at(list, "bytes") / MEGABYTE,
               number_at(list, "max_bytes") / MEGABYTE);
    else
        puts("The cache is off.");
}

static deputy_status cache(invocation *call)
{
    if (words_equal(call->operands[0], "list"))
        return show_list(call, deputy_cache_list, print_cache);
    deputy_options *given = NULL;
    TRY(make_options(call, NULL, &given));
    deputy_status status = api(deputy_cache_clear(given));
    deputy_options_destroy(given);
    return status == DEPUTY_OK ? show_list(call, deputy_cache_list, print_cache) : status;
}

const command backends_command = {
    .name = "backends",
    .summary = "List what is installed, what is usable, and why not",
    .description = "Opens each installed backend, and each one that is named, in a worker. It "
                   "shows the device and the version, or the reason why it cannot be used.",
    .flags = {JSON_FLAG, {.name = "backends"}},
    .examples = {"", "--backends vx=delegate:/usr/lib/libvx_delegate.so --json"},
    .takes_options = true,
    .run = backends,
};

const command cache_command = {
    .name = "cache",
    .operands = {"list|clear"},
    .summary = "List or clear the stored plans and compiled slices",
    .description = "Lists the cache's entries, or removes them all. Running applications are not "
                   "disturbed, and tune again when they next start.",
    .flags = {JSON_FLAG, {.name = "cache_dir"}},
    .examples = {"list", "clear --cache-dir /var/cache/camera"},
    .takes_options = true,
    .run = cache,
};
