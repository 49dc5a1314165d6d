/* deputy generate: the man page and the shells' completions, from the same tables as --help. */
#include "help.h"

#include <stdio.h>
#include <string.h>

typedef void flag_printer(const command *c, flag f);

/* Each flag that the command takes, once. */
static void each_flag(const command *c, flag_printer *print)
{
    char name[FLAG_NAME_SIZE];
    EACH_FLAG (f, c)
        if (f->help)
            print(c, *f);
    deputy_option_info option;
    for (size_t i = 0; c->takes_options && deputy_option_describe(i, &option) == DEPUTY_OK; i++)
        print(c, help_option_flag(&option, name));
    print(c, (flag){"help", NULL, "Describe the command"});
}

/* Prints `text` with each of the characters in `from` replaced by its row of `to`. */
static void print_replacing(const char *text, const char *from, const char *const *to)
{
    for (; *text; text++) {
        const char *found = strchr(from, *text);
        if (found)
            fputs(to[found - from], stdout);
        else
            putchar(*text);
    }
}

static bool is_choice(const char *value)
{
    return value && strchr(value, '|');
}

static void print_choices(const char *before, const char *choices, const char *after)
{
    fputs(before, stdout);
    print_replacing(choices, "|", (const char *[]){" "});
    fputs(after, stdout);
}

/* ---- The man page ---- */

static void roff(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_replacing(text, "-\\'`", (const char *[]){"\\-", "\\e", "\\(aq", "\\(ga"});
    fputs(after, stdout);
}

static void man_flag(flag f)
{
    roff(".TP\n\\fB\\-\\-", f.name, "\\fR");
    if (f.value)
        roff(" \\fI", f.value, "\\fR");
    roff("\n", f.help, ".\n");
}

static void man_command(const command *c)
{
    char name[FLAG_NAME_SIZE];
    printf(".SS deputy %s", c->name);
    for (size_t i = 0; i < MAX_OPERANDS && c->operands[i]; i++)
        roff(" ", c->operands[i], "");
    roff("\n", c->description, "\n");
    EACH_FLAG (f, c)
        man_flag(help_complete_flag(f, name));
    puts(".PP\n.EX");
    for (size_t i = 0; i < MAX_EXAMPLES && c->examples[i]; i++) {
        printf("deputy %s", c->name);
        roff(c->examples[i][0] ? " " : "", c->examples[i], "\n");
    }
    puts(".EE");
}

static void print_man_page(const command *const *commands)
{
    char name[FLAG_NAME_SIZE];
    printf(".TH DEPUTY 1 \"\" \"Deputy %s\"\n", deputy_version());
    puts(".SH NAME\ndeputy \\- run TFLite and ONNX models on NPUs, with CPU fallback\n"
         ".SH SYNOPSIS\n\\fBdeputy\\fR \\fICOMMAND\\fR [\\fIARGUMENT\\fR]...");
    roff(".SH DESCRIPTION\n", ABOUT_DEPUTY, "\n.SH COMMANDS\n");
    for (size_t i = 0; commands[i]; i++)
        man_command(commands[i]);
    roff(".SH OPTIONS\n", ABOUT_OPTIONS, "\n");
    deputy_option_info option;
    for (size_t i = 0; deputy_option_describe(i, &option) == DEPUTY_OK; i++) {
        man_flag(help_option_flag(&option, name));
        if (option.initial)
            roff("The default is ", option.initial, ".\n");
    }
    man_flag(BACKEND_FLAG);
    roff(".SH EXIT STATUS\n", EXIT_STATUSES, "\n");
}

/* ---- bash ---- */

static void bash_name(const command *c, flag f)
{
    (void)c;
    printf(" --%s", f.name);
}

static void bash_choices(const command *c, flag f)
{
    (void)c;
    if (is_choice(f.value)) {
        printf("        [[ $previous == --%s ]] && ", f.name);
        print_choices("words='", f.value, "'\n");
    }
}

static void print_bash(const command *const *commands)
{
    printf("_deputy() {\n"
           "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
           "    local words='' flags=''\n"
           "    ((COMP_CWORD == 1)) && words='help --help --version");
    for (size_t i = 0; commands[i]; i++)
        printf(" %s", commands[i]->name);
    puts("'\n    ((COMP_CWORD > 1)) && case ${COMP_WORDS[1]} in");
    for (size_t i = 0; commands[i]; i++) {
        const command *c = commands[i];
        printf("    %s)\n        flags='", c->name);
        each_flag(c, bash_name);
        puts("'");
        if (is_choice(c->operands[0]))
            print_choices("        ((COMP_CWORD == 2)) && words='", c->operands[0], "'\n");
        each_flag(c, bash_choices);
        puts("        ;;");
    }
    puts("    esac\n"
         "    [[ $current == -* && -n $flags ]] && words=$flags\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
         "}\n"
         "complete -o default -F _deputy deputy");
}

/* ---- zsh ---- */

static void zsh_text(const char *text)
{
    print_replacing(text, "'[]:", (const char *[]){"'\\''", "\\[", "\\]", "\\:"});
}

static void zsh_value(const char *value)
{
    putchar(':');
    zsh_text(value);
    if (is_choice(value))
        print_choices(":(", value, ")");
    else
        fputs(":_files", stdout);
}

static void zsh_flag(const command *c, flag f)
{
    (void)c;
    printf(" \\\n        '*--%s%s[", f.name, f.value ? "=" : "");
    zsh_text(f.help);
    putchar(']');
    if (f.value)
        zsh_value(f.value);
    putchar('\'');
}

static void print_zsh(const command *const *commands)
{
    puts("#compdef deputy\nif ((CURRENT == 2)); then\n    local -a names=(");
    for (size_t i = 0; commands[i]; i++) {
        printf("        '%s:", commands[i]->name);
        zsh_text(commands[i]->summary);
        puts("'");
    }
    puts("    )\n    _describe command names\n    return\nfi\nshift words\n((CURRENT--))\n"
         "case $words[1] in");
    for (size_t i = 0; commands[i]; i++) {
        printf("%s)\n    _arguments", commands[i]->name);
        for (size_t n = 0; n < MAX_OPERANDS && commands[i]->operands[n]; n++) {
            fputs(" '", stdout);
            zsh_value(commands[i]->operands[n]);
            putchar('\'');
        }
        each_flag(commands[i], zsh_flag);
        puts("\n    ;;");
    }
    puts("esac");
}

/* ---- fish ---- */

static void fish_description(const char *text)
{
    fputs(" -d '", stdout);
    print_replacing(text, "'\\", (const char *[]){"\\'", "\\\\"});
    puts("'");
}

static void fish_flag(const command *c, flag f)
{
    printf("complete -c deputy -n '__fish_seen_subcommand_from %s' -l %s", c->name, f.name);
    if (is_choice(f.value))
        print_choices(" -x -a '", f.value, "'");
    else if (f.value)
        fputs(" -r", stdout);
    fish_description(f.help);
}

static void print_fish(const command *const *commands)
{
    for (size_t i = 0; commands[i]; i++) {
        const command *c = commands[i];
        printf("complete -c deputy -n __fish_use_subcommand -f -a %s", c->name);
        fish_description(c->summary);
        if (is_choice(c->operands[0])) {
            printf("complete -c deputy -n '__fish_seen_subcommand_from %s'", c->name);
            print_choices(" -f -a '", c->operands[0], "'\n");
        }
        each_flag(c, fish_flag);
    }
}

static deputy_status generate(command_line *call)
{
    static void (*const printers[])(const command *const *) = {print_man_page, print_bash,
                                                               print_zsh, print_fish};
    int choice = 0;
    TRY(words_choose(&call->pool, call->command->operands[0], call->operands[0], &choice));
    printers[choice](call->commands);
    return DEPUTY_OK;
}

const command generate_command = {
    .name = "generate",
    .operands = {"man|bash|zsh|fish"},
    .summary = "Print the man page, or a shell's completions",
    .description = "Prints the man page or a shell's completions. They are installed with Deputy; "
                   "this is for a Python environment, where a shell does not look for them.",
    .examples = {"man | man -l -", "bash > ~/.local/share/bash-completion/completions/deputy"},
    .run = generate,
};
