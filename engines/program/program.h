/* A vendor's tool, or a backend's own program, as a child process. What it prints is logged at the
 * debug level, and the end of it explains a failure. Deadlines are the worker's business: killing
 * that kills these too. */
#ifndef DEPUTY_ENGINES_PROGRAM_H
#define DEPUTY_ENGINES_PROGRAM_H

#include <deputy/backend.h>

#include <sys/types.h>

typedef struct program_settings {
    const char *const *arguments;   /* Ends with NULL. A first without a slash is sought on PATH. */
    const char *const *environment; /* NAME=VALUE to add or replace; ends with NULL, or is NULL. */
    const int *descriptors;         /* They become its 3, 4... */
    int descriptor_count;
} program_settings;

/* Zeroed, it is not running. */
typedef struct program {
    const deputy_core *core;
    pid_t process;
    int output;
    char name[64];
    char tail[600];
} program;

/* DEPUTY_UNAVAILABLE if it cannot be started. */
deputy_status program_start(const deputy_core *core, const program_settings *settings,
                            program *out);
/* Takes in what it prints, until `descriptor` can be read. */
void program_await(program *p, int descriptor);
/* Waits for its end, and kills it after `timeout_ms` unless that is -1. Unless it exited with
 * status 0, fails with how it ended and what it last printed. */
deputy_status program_finish(program *p, int timeout_ms);

/* The interpreter of the Python environment that Deputy is installed in, or else "python3". */
void program_find_python(const deputy_core *core, char *out, size_t size);
/* Writes a file in the scratch folder, whose name ends with `suffix`. The caller removes it. */
deputy_status program_write_file(const deputy_core *core, const char *suffix, const void *data,
                                 size_t bytes, char *out_path, size_t size);
/* The caller frees the data, which is 64-byte aligned. */
deputy_status program_read_file(const deputy_core *core, const char *path, void **out_data,
                                size_t *out_bytes);

#endif
