/* A command of `deputy`. To add one: a file that defines its row, and a line in main.c. Its help,
 * its part of the man page and its completions follow from the row. */
#ifndef DEPUTY_CLI_COMMAND_H
#define DEPUTY_CLI_COMMAND_H

#include "options/options.h"

#include <deputy/deputy.h>

#include <jansson.h>

#define MAX_OPERANDS 2
#define MAX_FLAGS 10
#define MAX_EXAMPLES 4

typedef struct flag {
    const char *name;  /* Without the dashes. */
    const char *value; /* What the help calls its value; NULL for a switch. */
    const char *help;  /* NULL for an option that the command's help should show. */
} flag;

typedef struct invocation invocation;

typedef struct command {
    const char *name;
    const char *operands[MAX_OPERANDS]; /* All are required. "a|b" is a choice. */
    const char *summary, *description;
    flag flags[MAX_FLAGS];
    const char *examples[MAX_EXAMPLES]; /* What follows "deputy NAME". */
    bool takes_options;
    deputy_status (*run)(invocation *call);
} command;

extern const command *const commands[];
extern const size_t command_count;
extern const command backends_command, bench_command, cache_command, check_command, conform_command,
    diff_command, generate_command, inspect_command, plan_command, profile_command, report_command,
    run_command;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `f` is declared. */
#define EACH_FLAG(f, c) for (const flag *f = (c)->flags; f < (c)->flags + MAX_FLAGS && f->name; f++)

struct invocation {
    const command *command;
    const char *operands[MAX_OPERANDS];
    deputy_option *flags;    /* The command's own, in order. A switch has the value "". */
    deputy_option *settings; /* The flags that are options. */
    size_t flag_count, setting_count;
    bool wants_help;
    options *options; /* What the settings, the environment and the config file come to. */
    pool pool;
};

/* ---- arguments.c ---- */

MUST_CHECK deputy_status arguments_parse(invocation *call, int count, char **words);
void arguments_free(invocation *call);

const char *flag_text(const invocation *call, const char *name); /* The last one given, or NULL. */
/* Leaves `value` as it is if the flag was not given. */
MUST_CHECK deputy_status flag_number(const invocation *call, const char *name, double least,
                                     double most, double *value);

/* Brings `call->options` up to date. The fingerprint may be NULL. */
MUST_CHECK deputy_status resolve_options(invocation *call, const char *fingerprint);
/* The options for the library. `changes`, which may be NULL, ends with a NULL key. */
MUST_CHECK deputy_status make_options(const invocation *call, const deputy_option *changes,
                                      deputy_options **out);

/* ---- listings.c ---- */

typedef deputy_status lister(const deputy_options *options, char **out);
MUST_CHECK deputy_status fetch_list(const invocation *call, lister *list, json_t **out);

/* ---- help.c ---- */

#define ABOUT_DEPUTY                                                                               \
    "Deputy puts each part of a TFLite or ONNX model on the NPU, GPU or CPU engine where it is "   \
    "fastest and still right, and says what ran where and why."
#define ABOUT_OPTIONS                                                                              \
    "The option cache_dir is --cache-dir as a flag, DEPUTY_CACHE_DIR in the environment, and "     \
    "cache_dir in a config file. Flags override the environment, which overrides the config file."
#define EXIT_STATUSES                                                                              \
    "0 done, 1 the work failed or a limit was missed, 2 wrong usage or unreadable input."
#define BACKEND_FLAG ((flag){"NAME.KEY", "VALUE", "An option of the backend NAME"})

void help_overview(void);
void help_command(const command *c);
void help_options(void);

#define FLAG_NAME_SIZE 48

/* The flag for an option's row, whose name is kept in `name`. */
flag option_flag(size_t row, char name[FLAG_NAME_SIZE]);
/* Fills in a flag that only names an option. */
flag complete_flag(const flag *f, char name[FLAG_NAME_SIZE]);

#endif
