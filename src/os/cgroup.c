#include "os/cgroup.h"

#include "base/text.h"
#include "os/system.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Gives a group's own limit, or NaN if it has none. */
typedef double limit_reader(const char *folder);

static double read_figure(const char *folder, const char *file, const char *key)
{
    char path[PATH_MAX + 64];
    return system_read_figure(text_format(path, sizeof path, "%s/%s", folder, file), key);
}

static double cached_bytes(const char *folder, const char *active, const char *inactive)
{
    return fmax(read_figure(folder, "memory.stat", active), 0) +
           fmax(read_figure(folder, "memory.stat", inactive), 0);
}

/* Above memory.high a group is throttled, which the application would feel. */
static double read_memory_room(const char *folder)
{
    const double unlimited = 1e18; /* Version 1 shows a huge number. */
    double limit =
        fmin(read_figure(folder, "memory.max", ""), read_figure(folder, "memory.high", ""));
    if (!isnan(limit))
        return limit - read_figure(folder, "memory.current", "") +
               cached_bytes(folder, "active_file ", "inactive_file ");
    limit = read_figure(folder, "memory.limit_in_bytes", "");
    if (limit < unlimited)
        return limit - read_figure(folder, "memory.usage_in_bytes", "") +
               cached_bytes(folder, "total_active_file ", "total_inactive_file ");
    return NAN;
}

/* Version 2 has "QUOTA PERIOD" in one file. */
static double read_core_quota(const char *folder)
{
    char key[32];
    double quota = read_figure(folder, "cpu.max", "");
    if (quota > 0)
        return quota / read_figure(folder, "cpu.max", text_format(key, sizeof key, "%.0f ", quota));
    quota = read_figure(folder, "cpu.cfs_quota_us", "");
    return quota > 0 ? quota / read_figure(folder, "cpu.cfs_period_us", "") : NAN;
}

/* A container may see its own group at the top of the mount, and a path that leads nowhere. */
static double least_upwards(const char *mount, char *group, limit_reader *read_limit)
{
    double least = INFINITY;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char folder[PATH_MAX];
        least = fmin(least, read_limit(text_format(folder, sizeof folder, "%s%s", mount, group)));
    }
    return least;
}

static bool lists(const char *controllers, const char *wanted)
{
    char list[256];
    char item[32];
    return strstr(text_format(list, sizeof list, ",%s,", controllers),
                  text_format(item, sizeof item, ",%s,", wanted));
}

/* A line reads "NUMBER:CONTROLLERS:GROUP", and version 2's has no controllers. */
static double least_limit(const char *sysfs_root, const char *controller, limit_reader *read_limit)
{
    double least = INFINITY;
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return least;
    char *line = NULL;
    size_t room = 0;
    while (getline(&line, &room, file) > 0) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (!group || (controllers[0] && !lists(controllers, controller)))
            continue;
        char mount[PATH_MAX];
        text_format(mount, sizeof mount, "%s/fs/cgroup/%s", sysfs_root ? sysfs_root : "/sys",
                    controllers[0] ? controller : "");
        least = fmin(least, least_upwards(mount, group, read_limit));
    }
    free(line);
    fclose(file);
    return least;
}

double cgroup_memory_room(const char *sysfs_root)
{
    return least_limit(sysfs_root, "memory", read_memory_room);
}

int cgroup_core_count(const char *sysfs_root)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return (int)fmin(count, ceil(least_limit(sysfs_root, "cpu", read_core_quota)));
}
