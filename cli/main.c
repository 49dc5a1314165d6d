/* The `deputy` command. Like any application, it reaches the library only through deputy.h. It
 * reads the files that it is given with a copy of its own of the library's file readers. */
#include "arguments.h"
#include "help.h"
#include "terminal.h"

#include "base/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_WORK_FAILED = 1, EXIT_WRONG_USAGE = 2 };

static const command *const commands[] = {
    &backends_command, &inspect_command, &run_command,    &exec_command,
    &plan_command,     &check_command,   &bench_command,  &export_command,
    &report_command,   &diff_command,    &cache_command,  &generate_command,
    &conform_command,  &profile_command, &doctor_command, NULL,
};

static deputy_status find_command(const char *name, const command **out)
{
    nearest meant = {0};
    for (size_t i = 0; commands[i]; i++) {
        *out = commands[i];
        if (strcmp(name, commands[i]->name) == 0)
            return DEPUTY_OK;
        nearest_offer(&meant, name, commands[i]->name);
    }
    if (meant.edits <= 2)
        return fail(DEPUTY_INVALID, "unknown command \"%s\"; did you mean \"%s\"?", name,
                    meant.word);
    return fail(DEPUTY_INVALID, "unknown command \"%s\"; `deputy --help` lists the commands", name);
}

static deputy_status show_help(const char *topic)
{
    const command *c = NULL;
    if (!topic) {
        help_overview(commands);
    } else if (strcmp(topic, "options") == 0) {
        help_options();
    } else {
        TRY(find_command(topic, &c));
        help_command(c);
    }
    return DEPUTY_OK;
}

static deputy_status dispatch(command_line *call, int count, char **words)
{
    if (count == 0)
        return fail(DEPUTY_INVALID, "a command is needed; `deputy --help` lists them");
    if (!strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help"))
        return show_help(words[1]);
    if (strcmp(words[0], "--version") == 0) {
        printf("deputy %s\n", deputy_version());
        return DEPUTY_OK;
    }
    TRY(find_command(words[0], &call->command));
    TRY(arguments_parse(call, count - 1, words + 1));
    if (call->wants_help)
        return show_help(call->command->name);
    if (call->command->takes_options)
        TRY(arguments_resolve(call));
    return call->command->run(call);
}

int main(int argc, char **argv)
{
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    terminal_hush_engines();
    command_line call = {.commands = commands};
    deputy_status status = dispatch(&call, argc - 1, argv + 1);
    arguments_free(&call);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == DEPUTY_OK)
        status = fail_errno("cannot write to the standard output");
    if (status == DEPUTY_OK)
        return EXIT_SUCCESS;
    char message[4 * MESSAGE_SIZE];
    fprintf(stderr, "deputy: %s\n", terminal_escaped(message, sizeof message, status_message()));
    return status == DEPUTY_INVALID || status == DEPUTY_NOT_FOUND ? EXIT_WRONG_USAGE
                                                                  : EXIT_WORK_FAILED;
}
