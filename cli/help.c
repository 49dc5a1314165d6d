#include "help.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define WIDTH 80
#define HELP_COLUMN 28

flag help_option_flag(const deputy_option_info *option, char name[FLAG_NAME_SIZE])
{
    text_format(name, FLAG_NAME_SIZE, "%s", option->key);
    for (char *c = name; (c = strchr(c, '_'));)
        *c = '-';
    return (flag){name, option->values, option->help};
}

flag help_complete_flag(const flag *f, char name[FLAG_NAME_SIZE])
{
    deputy_option_info option;
    return !f->help && settings_find_option(f->name, &option) ? help_option_flag(&option, name)
                                                              : *f;
}

/* The line already has `indent` characters. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_flag(flag f, const char *initial)
{
    int column = printf("  --%s%s%s", f.name, f.value ? " " : "", f.value ? f.value : "");
    if (column + 2 > HELP_COLUMN)
        column = printf("\n") - 1;
    printf("%*s", HELP_COLUMN - column, "");
    char text[400];
    text_format(text, sizeof text, initial ? "%s (default: %s)" : "%s", f.help, initial);
    print_wrapped(text, HELP_COLUMN);
}

void help_overview(const command *const *commands)
{
    puts("usage: deputy COMMAND [ARGUMENT]...\n");
    print_wrapped(ABOUT_DEPUTY, 0);
    puts("\nCommands:");
    for (size_t i = 0; commands[i]; i++)
        printf("  %-10s%s\n", commands[i]->name, commands[i]->summary);
    puts("\nExamples:\n"
         "  deputy plan model.tflite --samples photos/\n"
         "  deputy run model.onnx --input cat.jpg --labels labels.txt\n\n"
         "`deputy COMMAND --help` describes a command, and `deputy help options` lists the\n"
         "options. `deputy --version` prints the version.\n");
    print_wrapped("Exit status: " EXIT_STATUSES, 0);
}

void help_command(const command *c)
{
    bool flags_lead = command_takes_program(c);
    printf("usage: deputy %s%s", c->name, flags_lead ? " [FLAG]..." : "");
    for (size_t i = 0; i < MAX_OPERANDS && c->operands[i]; i++)
        printf(" %s", c->operands[i]);
    puts(c->flags[0].name && !flags_lead ? " [FLAG]...\n" : "\n");
    print_wrapped(c->description, 0);
    if (c->flags[0].name)
        puts("\nFlags:");
    char name[FLAG_NAME_SIZE];
    EACH_FLAG (f, c) {
        deputy_option_info option;
        bool is_option = !f->help && settings_find_option(f->name, &option);
        print_flag(help_complete_flag(f, name), is_option ? option.initial : NULL);
    }
    if (c->takes_options)
        puts("\nEvery option is a flag too: `deputy help options` lists them.");
    puts("\nExamples:");
    for (size_t i = 0; i < MAX_EXAMPLES && c->examples[i]; i++)
        printf("  deputy %s%s%s\n", c->name, c->examples[i][0] ? " " : "", c->examples[i]);
}

void help_options(void)
{
    print_wrapped(ABOUT_OPTIONS, 0);
    putchar('\n');
    char name[FLAG_NAME_SIZE];
    deputy_option_info option;
    for (size_t i = 0; deputy_option_describe(i, &option) == DEPUTY_OK; i++)
        print_flag(help_option_flag(&option, name), option.initial);
    print_flag(BACKEND_FLAG, NULL);
}
