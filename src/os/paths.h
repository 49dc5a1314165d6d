/* Where Deputy's own files and the engines' libraries are. The working directory is never used.
 *
 *   PREFIX/lib/libdeputy.so
 *   PREFIX/lib/deputy/           deputy-worker, backends/KIND.so, devices/, presets/
 *   PREFIX/lib/deputy/packages   optional: a link to a folder of Python packages
 *
 * In a wheel, PREFIX is site-packages/npu_deputy. In a build tree it is the build folder. */
#ifndef DEPUTY_OS_PATHS_H
#define DEPUTY_OS_PATHS_H

#include "base/pool.h"
#include "base/status.h"

#include <limits.h>

/* As deputy_core's installed_path: `name` is relative to PREFIX/lib/deputy, and must exist. */
MUST_CHECK deputy_status paths_installed(const char *name, char *out_path, size_t size);

/* Where kinds of backend are defined, in the order of search. Check the pool afterwards. */
size_t paths_kind_folders(pool *p, const char **out, size_t room);

/* The folder of the Python environment that Deputy is installed in, if it is in one. */
bool paths_python_packages(char out[PATH_MAX]);

/* As deputy_core's open_library. */
MUST_CHECK deputy_status paths_open_library(const char *named, const char *in_python,
                                            const char *soname, const char *fix, void **out_handle);

/* Until this thread calls it with NULL, opening that library there gives a private copy. */
void paths_avoid_library(const void *handle);

#endif
