/* Starting one of Deputy's own programs from within someone else's process. */
#ifndef DEPUTY_OS_SPAWN_H
#define DEPUTY_OS_SPAWN_H

#include "base/status.h"

#include <sys/types.h>

/* Bionic, like an emulator, tells of a program that it could not execute only by this status. */
#define SPAWN_FAILED_STATUS 127

typedef struct spawn_request {
    const char *program, *argument;
    int passed, passed_as; /* A descriptor, and the lower number that it has in the child. */
    int output;            /* For stdout and stderr, or -1 to drop them. */
} spawn_request;

/* The child has every signal at its default, and a process group of its own, so that Ctrl-C is the
 * application's to handle. No fork handler runs. */
MUST_CHECK deputy_status spawn_program(const spawn_request *request, pid_t *out);

#endif
