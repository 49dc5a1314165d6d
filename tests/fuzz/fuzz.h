/* One program holds every target, and FUZZ_TARGET chooses. To add one: a function, a row in main.c
 * and a seed in seeds.py. */
#ifndef DEPUTY_FUZZ_FUZZ_H
#define DEPUTY_FUZZ_FUZZ_H

#include "base/status.h"

#include <stdlib.h>

typedef struct fuzz_input {
    const uint8_t *data; /* With not a byte to spare, so that any over-read is seen. */
    size_t bytes;
    char *text; /* A copy that ends with a NUL, and may be changed. */
} fuzz_input;

typedef void fuzz_target(fuzz_input in);

fuzz_target fuzz_options, fuzz_patterns, fuzz_config, fuzz_input_file, fuzz_exif, fuzz_image,
    fuzz_findings, fuzz_plan, fuzz_model_file, fuzz_labels, fuzz_truth, fuzz_cache_entry,
    fuzz_bundle, fuzz_report, fuzz_worker_reply, fuzz_program_reply, fuzz_server_reply,
    fuzz_profile;

/* What must hold whatever the input. */
#define HOLDS(condition) ((condition) ? (void)0 : abort())

/* A failure must leave a message. Returns whether it was a success. */
bool succeeds(deputy_status status);
/* Writes a file in the working directory, which tests/fuzz/run makes for the purpose. Returns
 * `path`. */
const char *write_file(const char *path, const void *data, size_t bytes);

#endif
