/* From the words after a command's name to its operands, flags and options. */
#ifndef DEPUTY_CLI_ARGUMENTS_H
#define DEPUTY_CLI_ARGUMENTS_H

#include "command.h"

MUST_CHECK deputy_status arguments_parse(command_line *call, int count, char **words);
void arguments_free(command_line *call);

const char *flag_text(const command_line *call,
                      const char *name); /* The last one given, or NULL. */
/* Leaves `value` as it is if the flag was not given. */
MUST_CHECK deputy_status flag_number(const command_line *call, const char *name, double least,
                                     double most, double *value);

/* What the flags, the environment and the config file come to. The second sets `call->settings`. */
MUST_CHECK deputy_status arguments_in_force(const command_line *call, deputy_options **out);
MUST_CHECK deputy_status arguments_resolve(command_line *call);
/* The options for the library. `changes`, which may be NULL, ends with a NULL key. */
MUST_CHECK deputy_status arguments_options(const command_line *call, const deputy_option *changes,
                                           deputy_options **out);

#endif
