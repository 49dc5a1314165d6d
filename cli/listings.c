/* deputy backends and deputy cache, which print what the library lists. */
#include "listings.h"

#include "model.h"

#include "base/words.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define MEGABYTE (1024.0 * 1024)

deputy_status listings_fetch(const command_line *call, lister *list, json_t **out)
{
    deputy_options *given = NULL;
    char *text = NULL;
    TRY(arguments_options(call, NULL, &given));
    deputy_status status = library_call(list(given, &text));
    deputy_options_destroy(given);
    return status == DEPUTY_OK ? reply_parse(text, out) : status;
}

static deputy_status show_list(const command_line *call, lister *list,
                               void (*print)(const json_t *))
{
    json_t *found = NULL;
    TRY(listings_fetch(call, list, &found));
    if (flag_text(call, "json"))
        return terminal_print_json(found);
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
    printf("%-*s  %-8s  %s\n", width, SAFE(reply_text(b, "name")), state,
           SAFE(reply_text(b, "summary")));
    printf("%*s", width + 12, "");
    if (!usable) {
        char problem[2 * MESSAGE_SIZE];
        puts(terminal_escaped(problem, sizeof problem, reply_text(b, "problem")));
        return;
    }
    printf("%s; %s", SAFE(reply_text(b, "device")), SAFE(reply_text(b, "version")));
    if (strcmp(reply_text(b, "source"), "measured") != 0)
        printf("; %s", SAFE(reply_text(b, "source")));
    const json_t *targets = json_object_get(b, "targets");
    for (size_t i = 0; json_array_size(targets) > 1 && i < json_array_size(targets); i++)
        printf("%s%s", i ? ", " : "; targets ",
               SAFE(reply_text(json_array_get(targets, i), "name")));
    putchar('\n');
}

static void print_backends(const json_t *list)
{
    const json_t *backends = json_object_get(list, "backends");
    int width = 0;
    for (size_t i = 0; i < json_array_size(backends); i++) {
        int length = (int)strlen(SAFE(reply_text(json_array_get(backends, i), "name")));
        width = length > width ? length : width;
    }
    for (int usable = 1; usable >= 0; usable--)
        for (size_t i = 0; i < json_array_size(backends); i++)
            if (json_is_true(json_object_get(json_array_get(backends, i), "usable")) == usable)
                print_backend(json_array_get(backends, i), width);
    printf("\nA config file can know this device as: %s\n", SAFE(reply_text(list, "device_names")));
}

static deputy_status backends(command_line *call)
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
        printf("%-8s  %10.0f  %-16s  %s\n", SAFE(reply_text(entry, "kind")),
               reply_number(entry, "bytes"), when, SAFE(reply_text(entry, "label")));
    }
    if (reply_text(list, "folder")[0])
        printf("%zu %s in %s: %.1f MB of at most %.0f\n", count, count == 1 ? "entry" : "entries",
               SAFE(reply_text(list, "folder")), reply_number(list, "bytes") / MEGABYTE,
               reply_number(list, "max_bytes") / MEGABYTE);
    else
        puts("The cache is off.");
}

static deputy_status cache(command_line *call)
{
    if (words_equal(call->operands[0], "list"))
        return show_list(call, deputy_cache_list, print_cache);
    deputy_options *given = NULL;
    TRY(arguments_options(call, NULL, &given));
    deputy_status status = library_call(deputy_cache_clear(given));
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
