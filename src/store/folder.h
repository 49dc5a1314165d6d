/* The files of a cache. The folder may hold other things too, and those are never touched. */
#ifndef DEPUTY_STORE_FOLDER_H
#define DEPUTY_STORE_FOLDER_H

#include "store/record.h"

#include <limits.h>

struct store {
    journal *journal;
    size_t max_bytes;
    atomic_uint warned; /* A bit for each kind of warning that has been given. */
    char folder[];
};

typedef struct stored_file {
    char name[80];
    uint64_t bytes;
    int64_t used_ns; /* Since 1970. */
    int writer;      /* For a draft, the process that began it; otherwise 0. */
} stored_file;

char *folder_entry_path(const store *s, entry_kind kind, hash key, char out[PATH_MAX]);
char *folder_file_path(const store *s, const stored_file *file, char out[PATH_MAX]);
/* Entries and drafts, the most recently used first. The caller frees them. */
MUST_CHECK deputy_status folder_scan(const store *s, stored_file **out, size_t *out_count);
/* Removes abandoned drafts, and the least recently used entries that are over the cap. */
void folder_trim(const store *s);
/* Marks a file as used just now. */
void folder_touch(const char *path);

#endif
