#include "peak_memory.h"

#include "base/text.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long status_field(int process, const char *field)
{
    char path[64], line[256];
    FILE *file = fopen(text_format(path, sizeof path, "/proc/%d/status", process), "re");
    long value = 0;
    while (file && !value && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            value = strtol(line + strlen(field), NULL, 10);
    if (file)
        fclose(file);
    return value;
}

size_t peak_memory_bytes(int process)
{
    size_t bytes = (size_t)status_field(process, "VmHWM:") * 1024;
    DIR *all = opendir("/proc");
    for (const struct dirent *entry; all && (entry = readdir(all));) {
        int other = (int)strtol(entry->d_name, NULL, 10);
        if (other > 0 && status_field(other, "PPid:") == process)
            bytes += peak_memory_bytes(other);
    }
    if (all)
        closedir(all);
    return bytes;
}
