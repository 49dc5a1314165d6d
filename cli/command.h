/* A command of `deputy`. To add one: a file that defines its row, and a line in main.c. Its help,
 * its part of the man page and its completions follow from the row. */
#ifndef DEPUTY_CLI_COMMAND_H
#define DEPUTY_CLI_COMMAND_H

#include "settings.h"

#include "base/words.h"

#define MAX_OPERANDS 2
#define MAX_FLAGS 12
#define MAX_EXAMPLES 4
/* As a command's only operand, it takes all the words after "--". */
#define PROGRAM_OPERAND "-- COMMAND [ARGUMENT]..."

typedef struct flag {
    const char *name;  /* The name has no leading dashes. */
    const char *value; /* What the help calls its value; NULL for a switch. */
    const char *help;  /* NULL for an option that the command's help should show. */
} flag;

typedef struct command_line command_line;

typedef struct command {
    const char *name;
    const char *operands[MAX_OPERANDS]; /* All are required. "a|b" is a choice. */
    const char *summary, *description;
    flag flags[MAX_FLAGS];
    const char *examples[MAX_EXAMPLES]; /* What follows "deputy NAME". */
    bool takes_options;
    bool may_step_aside; /* It runs a model as an application would, and needs no plan to show. */
    deputy_status (*run)(command_line *call);
} command;

extern const command backends_command, bench_command, cache_command, check_command, conform_command,
    diff_command, doctor_command, exec_command, export_command, generate_command, inspect_command,
    plan_command, profile_command, report_command, run_command;

static inline bool command_takes_program(const command *c)
{
    return c->operands[0] && words_equal(c->operands[0], PROGRAM_OPERAND);
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `f` is declared. */
#define EACH_FLAG(f, c) for (const flag *f = (c)->flags; f < (c)->flags + MAX_FLAGS && f->name; f++)

struct command_line {
    const command *const *commands; /* All that there are, and then NULL. */
    const command *command;
    const char *operands[MAX_OPERANDS];
    char **program;              /* The words for PROGRAM_OPERAND, and then NULL. */
    deputy_option *flags;        /* The command's own, in order. A switch has the value "". */
    deputy_option *option_flags; /* The flags that are options. */
    size_t flag_count, option_flag_count;
    bool wants_help;
    settings settings;
    pool pool;
};

#endif
