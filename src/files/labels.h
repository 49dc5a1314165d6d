/* A file of class names, one a line, each perhaps after its number. */
#ifndef DEPUTY_FILES_LABELS_H
#define DEPUTY_FILES_LABELS_H

#include "base/pool.h"
#include "base/status.h"

#define MAX_LIST_BYTES (16 << 20) /* This limits ground truth too. */

/* Gives a name, or NULL, for each of `class_count` classes; unless `exact`, the list may be of any
 * length. The names point into `text`, which is cut up. */
MUST_CHECK deputy_status labels_parse(pool *p, char *text, size_t class_count, bool exact,
                                      const char ***out);

#endif
