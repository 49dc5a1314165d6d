/* A table of ground truth: on each line a sample's name, and the classes that are right for it. */
#ifndef DEPUTY_FILES_TRUTH_H
#define DEPUTY_FILES_TRUTH_H

#include "base/pool.h"
#include "base/status.h"

typedef struct truth_row {
    const char *name;
    const int32_t *classes;
    uint32_t class_count; /* 0 where the file says "-". */
} truth_row;

typedef struct truth {
    truth_row *rows; /* They are sorted by name. */
    size_t count;
} truth;

/* The names point into `text`, which is cut up. */
MUST_CHECK deputy_status truth_parse(pool *p, char *text, truth *out);
/* Tries the sample's path, file name and subfolder, with and without a suffix. NULL if none fits.
 */
const truth_row *truth_find(const truth *t, const char *sample);

#endif
