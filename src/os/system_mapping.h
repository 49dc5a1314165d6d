/* Where this process's memory comes from. */
#ifndef DEPUTY_OS_SYSTEM_MAPPING_H
#define DEPUTY_OS_SYSTEM_MAPPING_H

#include <stdbool.h>
#include <stdint.h>

typedef struct system_mapping {
    uintptr_t start, end;
    bool is_writable;
    /* It is read-only, and shows a file that has a name on a disk. A memfd has no such name. */
    bool is_file;
} system_mapping;

/* The mapping that holds `address`. If the system will not say, the answer is the cautious one: all
 * of memory, writable, and from no file. */
system_mapping system_find_mapping(const void *address);

/* Whether the path leads to a file that has a name on a disk, and not to a pipe or a memfd. */
bool system_is_stored_file(const char *path);

#endif
