/* Cheap signs that a driver has been installed, replaced or plugged in, taken without loading it.
 */
#ifndef DEPUTY_OS_STAMP_H
#define DEPUTY_OS_STAMP_H

#include "base/hash.h"
#include "base/pool.h"

/* Adds the size and the time of a file or a folder, or the fact that there is none. */
hash stamp_file(hash h, const char *path);
/* The same for a file, or for all that a folder holds down to `depth` levels. */
hash stamp_tree(hash h, const char *path, int depth);
/* Adds the kernel's release, the names of the devices, and every place that engines, drivers and
 * backends are loaded from. */
hash stamp_machine(hash h);

/* The files that a process has mapped as code. They last as long as `p`, and are added to `list`,
 * which has room for `room`, unless they are in it. It gives the new count. */
uint32_t stamp_list_libraries(int process, pool *p, const char **list, uint32_t count,
                              uint32_t room);

#endif
