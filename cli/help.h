/* --help, from the tables of commands and of options. */
#ifndef DEPUTY_CLI_HELP_H
#define DEPUTY_CLI_HELP_H

#include "command.h"

#define ABOUT_DEPUTY                                                                               \
    "Deputy puts each part of a TFLite or ONNX model on the NPU, GPU or CPU engine where it is "   \
    "fastest and still right, and says what ran where and why."
#define ABOUT_OPTIONS                                                                              \
    "The option cache_dir is --cache-dir as a flag, DEPUTY_CACHE_DIR in the environment, and "     \
    "cache_dir in a config file. Flags override the environment, which overrides the config file."
#define EXIT_STATUSES                                                                              \
    "0 done, 1 the work failed or a limit was missed, 2 wrong usage or unreadable input."
#define BACKEND_FLAG ((flag){"NAME.KEY", "VALUE", "An option of the backend NAME"})

void help_overview(const command *const *commands);
void help_command(const command *c);
void help_options(void);

#define FLAG_NAME_SIZE 48

/* The flag for an option. Its name is kept in `name`. */
flag help_option_flag(const deputy_option_info *option, char name[FLAG_NAME_SIZE]);
/* Fills in a flag that only names an option. */
flag help_complete_flag(const flag *f, char name[FLAG_NAME_SIZE]);

#endif
