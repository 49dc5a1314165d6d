/* The limits of this process's control group and of the groups above it, in version 1 or 2.
 * `sysfs_root` stands for /sys, and may be NULL. */
#ifndef DEPUTY_OS_CGROUP_H
#define DEPUTY_OS_CGROUP_H

/* How many more bytes the groups allow, counting cached files as free. INFINITY without a limit. */
double cgroup_memory_room(const char *sysfs_root);
/* The cores that this process may run on, or fewer if the groups allow it the time of fewer. */
int cgroup_core_count(const char *sysfs_root);

#endif
