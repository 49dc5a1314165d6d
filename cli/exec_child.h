/* Runs a program as if it had been started in this command's place. */
#ifndef DEPUTY_CLI_EXEC_CHILD_H
#define DEPUTY_CLI_EXEC_CHILD_H

#include "base/status.h"

/* `words` are the last of this process's own arguments. It passes signals on until the program has
 * ended, and gives its status as waitpid does. Afterwards stderr is the only open descriptor. */
MUST_CHECK deputy_status exec_child_run(char **words, int *out_status);

/* Ends this process as the program ended: with its exit status, or by its signal. */
_Noreturn void exec_child_imitate(int status);

#endif
