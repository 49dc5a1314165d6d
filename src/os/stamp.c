#include "os/stamp.h"

#include "base/text.h"
#include "os/paths.h"
#include "os/platform.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

hash stamp_file(hash h, const char *path)
{
    struct stat about = {0};
    stat(path, &about);
    const int64_t facts[] = {(int64_t)about.st_ino, about.st_size, about.st_mtim.tv_sec,
                             about.st_mtim.tv_nsec};
    return hash_bytes(h, facts, sizeof facts);
}

hash stamp_tree(hash h, const char *path, int depth)
{
    DIR *entries = depth > 0 ? opendir(path) : NULL;
    if (!entries)
        return stamp_file(h, path);
    uint64_t sum = 0;
    char inner[PATH_MAX];
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_name[0] != '.')
            sum += stamp_tree(hash_text(HASH_START, entry->d_name),
                              text_format(inner, sizeof inner, "%s/%s", path, entry->d_name),
                              depth - 1)
                       .low;
    closedir(entries);
    return hash_int(h, (int64_t)sum);
}

/* Devices are made anew at each boot, and in any order, so only their names count. */
static hash stamp_names(hash h, const char *folder)
{
    uint64_t sum = 0;
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        sum += hash_text(HASH_START, entry->d_name).low;
    if (entries)
        closedir(entries);
    return hash_int(h, (int64_t)sum);
}

hash stamp_machine(hash h)
{
    static const char *const devices[] = {"/dev", "/dev/dri", "/dev/accel"};
    static const char *const system_places[] = {"/etc/ld.so.cache", "/usr/lib", "/usr/local/lib",
                                                "/usr/share/vulkan/icd.d"};
    struct utsname kernel = {0};
    uname(&kernel);
    h = platform_stamp(hash_text(h, kernel.release));
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        h = stamp_names(h, devices[i]);
    for (size_t i = 0; i < COUNT_OF(system_places); i++)
        h = stamp_file(h, system_places[i]);

    pool p = {0};
    const char *folders[16];
    size_t count = paths_kind_folders(&p, folders, COUNT_OF(folders));
    for (size_t i = 0; i < count && !p.failed; i++)
        h = stamp_file(h, folders[i]);
    const char *searched = platform_getenv("LD_LIBRARY_PATH");
    char *list = pool_text(&p, searched ? searched : "");
    for (const char *folder; (folder = strsep(&list, ":"));)
        h = stamp_file(h, folder);
    pool_free(&p);
    if (paths_program_packages())
        h = stamp_file(h, paths_program_packages());
    char packages[PATH_MAX];
    return paths_python_packages(packages) ? stamp_file(h, packages) : h;
}

static bool is_listed(const char **list, uint32_t count, const char *path)
{
    while (count && strcmp(list[count - 1], path) != 0)
        count--;
    return count;
}

uint32_t stamp_list_libraries(int process, pool *p, const char **list, uint32_t count,
                              uint32_t room)
{
    char name[64];
    FILE *maps = fopen(text_format(name, sizeof name, "/proc/%d/maps", process), "re");
    char *line = NULL;
    size_t length = 0;
    /* A line reads "START-END rwxp OFFSET DEVICE INODE PATH". */
    while (maps && count < room && getline(&line, &length, maps) > 0) {
        char *path = strchr(line, '/');
        if (!path || !strstr(line, " r-xp "))
            continue;
        path[strcspn(path, "\n")] = '\0';
        if (!is_listed(list, count, path) && (list[count] = pool_text(p, path)))
            count++;
    }
    free(line);
    if (maps)
        fclose(maps);
    return count;
}
