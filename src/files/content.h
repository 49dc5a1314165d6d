/* What a file is, from its first bytes and never from its name. */
#ifndef DEPUTY_FILES_CONTENT_H
#define DEPUTY_FILES_CONTENT_H

#include "base/status.h"

typedef enum content_kind {
    CONTENT_OTHER,
    CONTENT_NPY,
    CONTENT_ZIP,
    CONTENT_IMAGE,
    CONTENT_WAV,
    CONTENT_UNREAD_MEDIA, /* Meant as an input, but in a format that is not read. */
} content_kind;

typedef struct content {
    content_kind kind;
    const char *what; /* "a Git LFS pointer"; NULL if it is not known. */
    const char *fix;  /* It is NULL if there is no advice to give. */
} content;

content content_of(const void *data, size_t bytes);
/* Reads only the start of the file. */
MUST_CHECK deputy_status content_of_file(const char *path, content *out);

/* Fails with "NAME is WHAT, not WANTED; FIX". */
MUST_CHECK deputy_status content_refuse(content found, const char *name, const char *wanted);

#endif
