/* deputy doctor: has the library write its file, and prints what is in that. */
#include "model.h"
#include "progress.h"

#include <stdio.h>
#include <string.h>

#define DEFAULT_FILE "deputy-doctor.json"

static void show_step(void *user, const char *step)
{
    (void)user;
    progress_show(step);
}

/* Returns how many checks failed. */
static int print_checks(const json_t *checks)
{
    const char *backend = NULL;
    int failures = 0;
    size_t i;
    const json_t *c;
    json_array_foreach (checks, i, c) {
        if (!backend || strcmp(backend, reply_text(c, "backend")) != 0)
            printf("\n%s\n", SAFE(backend = reply_text(c, "backend")));
        bool has_failed = strcmp(reply_text(c, "outcome"), "failed") == 0;
        printf("  %-7s  %-20s  %s\n", has_failed ? "FAILED" : reply_text(c, "outcome"),
               reply_text(c, "check"), SAFE(reply_text(c, "text")));
        failures += has_failed;
    }
    return failures;
}

static void print_hints(const json_t *found)
{
    const json_t *checks = json_object_get(found, "checks"), *item;
    size_t i;
    if (!strcmp(reply_text(json_array_get(checks, json_array_size(checks) - 1), "backend"), "cpu"))
        puts("\nNo device besides cpu was tried. `deputy backends` says what each one lacks.");
    json_array_foreach (json_object_get(json_object_get(found, "system"), "device_nodes"), i, item)
        if (json_is_false(json_object_get(item, "may_open")))
            printf("This user may not open %s. If a device needs it, join its group.\n",
                   SAFE(reply_text(item, "path")));
}

static deputy_status doctor(command_line *call)
{
    const char *path = flag_text(call, "output") ? flag_text(call, "output") : DEFAULT_FILE;
    deputy_options *given = NULL;
    TRY(terminal_check_writable(path));
    TRY(arguments_options(call, NULL, &given));
    /* The warnings would be of faults that the checks cause, or that they go on to report. */
    deputy_status status = library_call(deputy_options_set(given, "log_level", "error"));
    if (status == DEPUTY_OK)
        status = library_call(deputy_doctor(given, path, show_step, NULL));
    progress_show("");
    deputy_options_destroy(given);
    TRY(status);
    json_error_t error;
    json_t *found = json_load_file(path, 0, &error);
    if (!found)
        return fail(DEPUTY_FAILED, "cannot read %s back: %s", path, error.text);
    puts(SAFE(reply_text(json_object_get(found, "system"), "device_names")));
    int failures = print_checks(json_object_get(found, "checks"));
    print_hints(found);
    json_decref(found);
    printf("\nAttach %s to your bug report. Nothing has been sent anywhere.\n", SAFE(path));
    if (failures)
        return fail(DEPUTY_FAILED, "%d %s failed", failures, failures == 1 ? "check" : "checks");
    return DEPUTY_OK;
}

const command doctor_command = {
    .name = "doctor",
    .summary = "Try every device, and write a file for a bug report",
    .description = "Finds the devices. On each it runs the conformance cases and a few generated "
                   "models, a second model beside the first, and a crash of the driver's process. "
                   "The file has none of your names, paths, models or option values, and nothing "
                   "is sent anywhere. It exits with 1 if a check fails.",
    .flags = {{"output", "FILE", "Write here, rather than to " DEFAULT_FILE},
              {.name = "backends"},
              {.name = "run_timeout_ms"},
              {.name = "compile_timeout_ms"}},
    .examples = {"", "--backends vx=delegate:/usr/lib/libvx_delegate.so --output board.json"},
    .takes_options = true,
    .run = doctor,
};
