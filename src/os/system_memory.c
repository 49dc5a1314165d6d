#include "os/system_memory.h"

#include "base/text.h"
#include "os/cgroup.h"
#include "os/platform.h"
#include "os/system.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define KILOBYTE 1024

static double read_kilobytes(pid_t process, const char *file, const char *key)
{
    char path[64];
    text_format(path, sizeof path, "/proc/%d/%s", process, file);
    return KILOBYTE * system_read_figure(path, key);
}

double system_memory_room(const char *sysfs_root)
{
    return fmin(KILOBYTE * system_read_figure("/proc/meminfo", "MemAvailable:"),
                cgroup_memory_room(sysfs_root));
}

static double room_under(int resource, pid_t process, const char *key)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    return (double)limit.rlim_cur - fmax(read_kilobytes(process, "status", key), 0);
}

double system_address_room(pid_t process)
{
    return fmin(room_under(RLIMIT_AS, process, "VmSize:"),
                room_under(RLIMIT_DATA, process, "VmData:"));
}

void system_trim_heap(void)
{
    platform_trim_heap();
}

void system_zero_and_release(void *data, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t head = -(uintptr_t)data % page;
    size_t middle = bytes > head ? (bytes - head) / page * page : 0;
    if (middle == 0 || madvise((char *)data + head, middle, MADV_DONTNEED) != 0)
        head = middle = 0;
    memset(data, 0, head);
    memset((char *)data + head + middle, 0, bytes - head - middle);
}

void system_volunteer_for_killing(void)
{
    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (!score)
        return;
    fputs("1000", score);
    fclose(score);
}
