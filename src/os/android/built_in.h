/* The data files, which an application's package has no place for beside its libraries. The build
 * writes the source that defines them. */
#ifndef DEPUTY_OS_ANDROID_BUILT_IN_H
#define DEPUTY_OS_ANDROID_BUILT_IN_H

#include <stddef.h>

typedef struct built_in_file {
    const char *name; /* Such as "devices/generic.json", or NULL after the last file. */
    const unsigned char *data;
    size_t bytes;
} built_in_file;

extern const built_in_file built_in_files[];
extern const char built_in_version[]; /* A hash of all their names and contents. */

#endif
