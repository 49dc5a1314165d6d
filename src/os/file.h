/* Whole files. Messages name the path. */
#ifndef DEPUTY_OS_FILE_H
#define DEPUTY_OS_FILE_H

#include "base/status.h"

#include <sys/types.h>

/* The caller frees the data, which is 64-byte aligned and followed by a NUL. A missing file is
 * DEPUTY_NOT_FOUND; a folder, or a file over `max_bytes`, is DEPUTY_INVALID. */
MUST_CHECK deputy_status file_read(const char *path, size_t max_bytes, void **out_data,
                                   size_t *out_bytes);

/* As file_read, for UTF-8 or marked UTF-16. The text is UTF-8, without a byte order mark. */
MUST_CHECK deputy_status file_read_text(const char *path, size_t max_bytes, char **out);

/* Replaces the file at once or not at all. */
MUST_CHECK deputy_status file_replace(const char *path, const void *data, size_t bytes,
                                      mode_t mode);

typedef struct file_part {
    const void *data;
    size_t bytes;
} file_part;

MUST_CHECK deputy_status file_replace_with_parts(const char *path, const file_part *parts,
                                                 size_t count, mode_t mode);

/* Makes the folder and whichever of its parents are missing. */
MUST_CHECK deputy_status file_make_folders(const char *path, mode_t mode);

#endif
