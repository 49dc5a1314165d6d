#include "os/system_mapping.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Whatever lies under /dev, as /dev/shm does, is on no disk. */
static bool is_on_disk(const char *path)
{
    return path && strncmp(path, "/dev/", strlen("/dev/")) != 0;
}

bool system_is_stored_file(const char *path)
{
    char *resolved = realpath(path, NULL);
    struct stat file;
    bool is_stored = is_on_disk(resolved) && stat(resolved, &file) == 0 && S_ISREG(file.st_mode);
    free(resolved);
    return is_stored;
}

/* The kernel marks a memfd as deleted, as it does a file that has been unlinked. */
static bool names_file(const char *line)
{
    const char *path = strchr(line, '/');
    return is_on_disk(path) && !strstr(path, " (deleted)\n");
}

system_mapping system_find_mapping(const void *address)
{
    system_mapping found = {.end = UINTPTR_MAX, .is_writable = true};
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return found;
    char *line = NULL;
    size_t room = 0;
    /* A line reads "START-END rwxp OFFSET DEVICE INODE PATH". */
    while (getline(&line, &room, maps) > 0) {
        char *rest = NULL;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);
        if ((uintptr_t)address < start || (uintptr_t)address >= end)
            continue;
        bool is_writable = strncmp(rest, " rw", 3) == 0;
        found = (system_mapping){start, end, is_writable, !is_writable && names_file(line)};
        break;
    }
    free(line);
    fclose(maps);
    return found;
}
