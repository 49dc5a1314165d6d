#include "os/paths.h"

#include "base/text.h"
#include "os/platform.h"
#include "os/system_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define LOADING (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)

static char own_folder[PATH_MAX]; /* The installation, such as PREFIX/lib/deputy, or "". */

static bool find_own_file(char out[PATH_MAX])
{
    Dl_info own;
    Dl_info program;
    if (!dladdr(own_folder, &own))
        return false;
    const void *headers = (const void *)getauxval(AT_PHDR); // NOLINT(performance-no-int-to-ptr)
    bool in_program = dladdr(headers, &program) && program.dli_fbase == own.dli_fbase;
    return realpath(in_program ? "/proc/self/exe" : own.dli_fname, out) != NULL;
}

/* At load, because the library's name may be relative to a working directory that changes. */
__attribute__((constructor)) static void find_own_folder(void)
{
    char file[PATH_MAX];
    if (!find_own_file(file))
        return;
    *strrchr(file, '/') = '\0';
    if (!platform_find_installation(file, own_folder))
        own_folder[0] = '\0';
}

deputy_status paths_installed(const char *name, char *out_path, size_t size)
{
    if (!own_folder[0])
        return fail(DEPUTY_NOT_FOUND, "cannot find %s: %s", name, platform.when_lost);
    char path[PATH_MAX];
    TRY(platform_locate(own_folder, name, path));
    if ((size_t)snprintf(out_path, size, "%s", path) >= size)
        return fail(DEPUTY_INVALID, "the path of %s is too long", name);
    if (access(out_path, F_OK) != 0)
        return fail(DEPUTY_NOT_FOUND, "%s does not exist", out_path);
    return DEPUTY_OK;
}

bool paths_find_kind(const char *folder, const char *kind, bool manifests, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/%s%s.so", folder, platform.plug_in_prefix, kind);
    return access(out, F_OK) == 0 ||
           (manifests && access(text_format(out, PATH_MAX, "%s/%s.json", folder, kind), F_OK) == 0);
}

bool paths_kind_of_file(const char *file, char out[NAME_MAX + 1])
{
    const char *suffix = strrchr(file, '.');
    bool is_plug_in = suffix && strcmp(suffix, ".so") == 0;
    size_t skipped = is_plug_in ? strlen(platform.plug_in_prefix) : 0;
    if (!suffix || file[0] == '.' || !(is_plug_in || strcmp(suffix, ".json") == 0) ||
        strncmp(file, platform.plug_in_prefix, skipped) != 0)
        return false;
    text_format(out, NAME_MAX + 1, "%.*s", (int)(suffix - file - skipped), file + skipped);
    return true;
}

bool paths_has_library(const char *wanted)
{
    return own_folder[0] && platform_has_library(own_folder, wanted);
}

size_t paths_kind_folders(pool *p, const char **out, size_t room)
{
    static const char *const own[] = {"backends", "presets"};
    const char *given = platform_getenv("DEPUTY_BACKEND_PATH");
    char *list = pool_text(p, given ? given : "");
    size_t count = 0;
    for (char *folder; (folder = strsep(&list, ":"));)
        if (folder[0] == '/' && count < room - COUNT_OF(own))
            out[count++] = folder;
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        char path[PATH_MAX];
        if (paths_installed(own[i], path, sizeof path) == DEPUTY_OK)
            out[count++] = pool_text(p, path);
    }
    return count;
}

bool paths_python_packages(char out[PATH_MAX])
{
    static const char in_wheel[] = "/npu_deputy/lib/deputy";
    if (paths_installed("packages", out, PATH_MAX) == DEPUTY_OK)
        return true;
    size_t length = strlen(own_folder);
    if (length < sizeof in_wheel || strcmp(own_folder + length - strlen(in_wheel), in_wheel) != 0)
        return false;
    text_format(out, PATH_MAX, "%.*s", (int)(length - strlen(in_wheel)), own_folder);
    return true;
}

const char *paths_program_packages(void)
{
    const char *folder = platform_getenv("DEPUTY_PACKAGES");
    return folder && folder[0] == '/' && strlen(folder) < PATH_MAX ? folder : NULL;
}

static bool find_in_folder(const char *folder, const char *wanted, char out[PATH_MAX])
{
    char pattern[3 * PATH_MAX];
    size_t used = 0;
    for (const char *c = folder; *c; c++) {
        if (strchr("*?[\\", *c))
            pattern[used++] = '\\';
        pattern[used++] = *c;
    }
    text_format(pattern + used, sizeof pattern - used, "/%s", wanted);
    glob_t found = {0};
    bool matched = glob(pattern, 0, NULL, &found) == 0;
    if (matched)
        text_format(out, PATH_MAX, "%s", found.gl_pathv[0]);
    globfree(&found);
    return matched;
}

bool paths_find_in_python(const char *wanted, char out[PATH_MAX])
{
    char own[PATH_MAX];
    const char *programs = paths_program_packages();
    return (paths_python_packages(own) && find_in_folder(own, wanted, out)) ||
           (programs && find_in_folder(programs, wanted, out));
}

/* pip cannot cure an installation that is in no Python environment, so other ways take its place.
 */
static const char *fit_fix(const char *fix, const char *in_python, const char *soname, char *out,
                           size_t size)
{
    char path[PATH_MAX], link[PATH_MAX] = "";
    const char *rest = strstr(fix, ", or ");
    if (strncmp(fix, "pip ", 4) != 0 || !rest || !in_python || !soname ||
        paths_python_packages(path))
        return fix;
    if (paths_installed("startup", path, sizeof path) == DEPUTY_OK) /* A phone has no Python. */
        text_format(link, sizeof link, ", link a site-packages folder that has %.*s as %s/packages",
                    (int)strcspn(in_python, "/"), in_python, own_folder);
    return text_format(out, size, "put %s on the loader's path%s%s", platform_soname(soname, path),
                       link, rest);
}

static _Thread_local const void *avoided, *within_avoided;

void paths_avoid_library(const void *handle, const void *within)
{
    avoided = handle;
    within_avoided = within;
}

deputy_status paths_open_library(const char *named, const char *in_python, const char *soname,
                                 const char *fix, void **out_handle)
{
    *out_handle = NULL;
    char path[PATH_MAX];
    const char *chosen = named;
    if (!chosen && in_python && paths_find_in_python(in_python, path))
        chosen = path;
    if (!chosen && soname)
        chosen = platform_soname(soname, path);
    const char *separator = fix && fix[0] ? "; " : "";
    char fitted[MESSAGE_SIZE];
    fix = fix ? fit_fix(fix, in_python, soname, fitted, sizeof fitted) : "";
    if (!chosen || !chosen[0]) /* For an empty name, dlopen gives the program itself. */
        return fail(DEPUTY_UNAVAILABLE, "cannot find %s%s%s",
                    !named && in_python ? in_python : "a library with no name", separator, fix);
    *out_handle = dlopen(chosen, LOADING);
    if (*out_handle)
        return *out_handle == avoided ? system_copy_library(within_avoided, out_handle) : DEPUTY_OK;
    const char *problem = dlerror();
    if (problem && strncmp(problem, chosen, strlen(chosen)) == 0)
        return fail(DEPUTY_UNAVAILABLE, "cannot load %s%s%s", problem, separator, fix);
    return fail(DEPUTY_UNAVAILABLE, "cannot load %s: %s%s%s", chosen,
                problem ? problem : "out of memory", separator, fix);
}
