/* The private folder that a process lends to its backends. */
#ifndef DEPUTY_BACKEND_SCRATCH_H
#define DEPUTY_BACKEND_SCRATCH_H

#include "base/status.h"

#define SCRATCH_PATH_SIZE 512

/* A new path under TMPDIR. Nothing is made. */
void scratch_choose(char out[SCRATCH_PATH_SIZE]);
/* In a worker: use the path that the application chose, and leave its removal to others. */
void scratch_assign(const char *path);

/* As deputy_core's scratch_folder. Making it also removes those that no process holds any more. */
MUST_CHECK deputy_status scratch_folder(const char **out_path);
/* In a worker: makes the folder the current one, or the root if it cannot be made. */
void scratch_enter(void);
/* Removes the folder and all in it, following no link. It need not exist. */
void scratch_remove(const char *path);
/* Whether the path, whose links may have been resolved, lies in this process's scratch folder. */
bool scratch_holds(const char *path);
/* Whether this process uses its scratch folder, and the disk that holds it has no room. */
bool scratch_is_full(void);

#endif
