/* Where Deputy's own files and the engines' libraries are. The working directory is never used.
 *
 *   PREFIX/lib/libdeputy.so
 *   PREFIX/lib/deputy/           deputy-worker, backends/KIND.so, devices/, presets/
 *   PREFIX/lib/deputy/packages   optional: a link to a folder of Python packages
 *
 * In a wheel, PREFIX is site-packages/npu_deputy. In a build tree it is the build folder.
 * Android has another layout, behind the same names: see os/android/installation.c. */
#ifndef DEPUTY_OS_PATHS_H
#define DEPUTY_OS_PATHS_H

#include "base/pool.h"
#include "base/status.h"

#include <limits.h>

/* As deputy_core's installed_path: `name` is relative to PREFIX/lib/deputy, and must exist. */
MUST_CHECK deputy_status paths_installed(const char *name, char *out_path, size_t size);

/* Where kinds of backend are defined, in the order of search. Check the pool afterwards. */
size_t paths_kind_folders(pool *p, const char **out, size_t room);
/* The plug-in, or else with `manifests` the manifest, that defines a kind in one of those. */
bool paths_find_kind(const char *folder, const char *kind, bool manifests, char out[PATH_MAX]);
/* The kind that a file of this name would define, if any. */
bool paths_kind_of_file(const char *file, char out[NAME_MAX + 1]);
/* Whether the library that a manifest's glob looks for is in a place that the glob cannot know. */
bool paths_has_library(const char *wanted);

/* The folder of the Python environment that Deputy is installed in, if it is in one. */
bool paths_python_packages(char out[PATH_MAX]);
/* That of the program, if `deputy exec` runs it in another. Otherwise NULL. */
const char *paths_program_packages(void);
/* The first file that a relative glob matches, in the one folder or else in the other. */
bool paths_find_in_python(const char *wanted, char out[PATH_MAX]);

/* As deputy_core's open_library. */
MUST_CHECK deputy_status paths_open_library(const char *named, const char *in_python,
                                            const char *soname, const char *fix, void **out_handle);

/* Until this thread calls it with NULL, opening that library there gives a private copy.
 * `within` is the address of anything in it. */
void paths_avoid_library(const void *handle, const void *within);

#endif
