/* An application may execute only what Android has unpacked into its one folder of libraries, and
 * Android puts only files named lib*.so there:
 *
 *   libdeputy.so   libdeputy_worker.so   libdeputy_backend_KIND.so
 *
 * Backends read data files by their paths, so those are built in, and written out when asked for.
 */
#include "os/platform.h"

#include "base/text.h"
#include "os/android/built_in.h"
#include "os/android/ndk.h"
#include "os/file.h"

#include <dlfcn.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PLUG_IN_PREFIX "libdeputy_backend_"

const platform_traits platform = {
    .plug_in_prefix = PLUG_IN_PREFIX,
    .when_lost = "Deputy's libraries have not been unpacked from the APK; set "
                 "packaging.jniLibs.useLegacyPackaging = true in the application's build.gradle",
    /* Android lets all applications together have 32 child processes, and kills the rest. */
    .has_keepers = false,
    .most_workers = 8,
};

/* A child process has none of the application's linker namespace, so it is told of every place.
 * The system's come first, since a vendor's folder has its own copies of some of their libraries.
 */
static const char *const system_folders[] = {"/system/lib64", "/system_ext/lib64", "/vendor/lib64",
                                             "/vendor/lib64/egl", "/odm/lib64"};
/* Where a DSP's loader looks for its half of a driver. That list has semicolons. */
#define DSP_FOLDERS "/vendor/lib/rfsa/adsp;/vendor/dsp/cdsp;/system/lib/rfsa/adsp;/dsp"

bool platform_find_installation(const char *near, char out[PATH_MAX])
{
    bool is_there =
        access(text_format(out, PATH_MAX, "%s/" PLUG_IN_PREFIX "cpu.so", near), F_OK) == 0;
    text_format(out, PATH_MAX, "%s", near);
    return is_there;
}

/* ---- Data files ---- */

static deputy_status write_out(const char *folder, const built_in_file *file)
{
    char path[PATH_MAX];
    struct stat about;
    text_format(path, sizeof path, "%s/%s", folder, file->name);
    if (stat(path, &about) == 0 && (size_t)about.st_size == file->bytes)
        return DEPUTY_OK;
    char *slash = strrchr(path, '/');
    *slash = '\0';
    TRY(file_make_folders(path, S_IRWXU));
    *slash = '/';
    return file_replace(path, file->data, file->bytes, S_IRUSR | S_IWUSR);
}

static bool lies_within(const char *file, const char *name)
{
    size_t length = strlen(name);
    return strncmp(file, name, length) == 0 && (!file[length] || file[length] == '/');
}

/* Android empties an application's cache whenever it likes, so each use looks again. */
static deputy_status locate_data(const char *name, char out[PATH_MAX])
{
    char folder[PATH_MAX];
    text_format(folder, sizeof folder, "%s/deputy-data-%s", platform_temporary_folder(),
                built_in_version);
    text_format(out, PATH_MAX, "%s/%s", folder, name);
    for (const built_in_file *file = built_in_files; file->name; file++)
        if (lies_within(file->name, name))
            TRY(status_context(write_out(folder, file),
                               "%s needs a scratch folder (see deputy_android_set_application)",
                               name));
    return DEPUTY_OK;
}

deputy_status platform_locate(const char *installation, const char *name, char out[PATH_MAX])
{
    if (strcmp(name, "deputy-worker") == 0)
        text_format(out, PATH_MAX, "%s/libdeputy_worker.so", installation);
    else if (strcmp(name, "backends") == 0)
        text_format(out, PATH_MAX, "%s", installation);
    else
        return locate_data(name, out);
    return DEPUTY_OK;
}

/* ---- A worker's environment ---- */

static bool has_same_name(const char *a, const char *b)
{
    return strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

/* Whatever the application has put there itself stays in front. */
static char *extend(pool *p, const char *name, const char *separator, const char *more)
{
    const char *given = platform_getenv(name);
    return given && given[0] ? pool_format(p, "%s=%s%s%s", name, given, separator, more)
                             : pool_format(p, "%s=%s", name, more);
}

char **platform_worker_environment(pool *p, const char *program)
{
    const char *own = pool_format(p, "%.*s", (int)(strrchr(program, '/') - program), program);
    const char *libraries = own;
    for (size_t i = 0; i < COUNT_OF(system_folders) && libraries; i++)
        libraries = pool_format(p, "%s:%s", libraries, system_folders[i]);
    const char *for_dsp = own ? pool_format(p, "%s;" DSP_FOLDERS, own) : NULL;
    if (p->failed)
        return NULL;
    char *const set[] = {
        extend(p, "LD_LIBRARY_PATH", ":", libraries),
        extend(p, "ADSP_LIBRARY_PATH", ";", for_dsp),
        extend(p, "DSP_LIBRARY_PATH", ";", for_dsp),
        pool_format(p, "TMPDIR=%s", platform_temporary_folder()),
    };
    size_t inherited = 0;
    while (environ && environ[inherited])
        inherited++;
    char **all = POOL_NEW(p, char *, COUNT_OF(set) + inherited + 1);
    if (p->failed)
        return NULL;
    memcpy(all, set, sizeof set);
    for (size_t i = 0, count = COUNT_OF(set); i < inherited; i++) {
        bool is_set = false;
        for (size_t k = 0; k < COUNT_OF(set); k++)
            is_set |= has_same_name(set[k], environ[i]);
        if (!is_set)
            all[count++] = environ[i];
    }
    return all;
}

/* ---- Other people's libraries ---- */

/* No name has a version after its ".so". */
char *platform_soname(const char *soname, char out[PATH_MAX])
{
    char *suffix = strstr(text_format(out, PATH_MAX, "%s", soname), ".so.");
    if (suffix)
        suffix[strlen(".so")] = '\0';
    return out;
}

static bool folder_has(const char *folder, const char *name)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    bool has =
        glob(text_format(pattern, sizeof pattern, "%s/%s", folder, name), 0, NULL, &found) == 0;
    globfree(&found);
    return has;
}

bool platform_has_library(const char *installation, const char *wanted)
{
    const char *slash = strrchr(wanted, '/');
    if (!slash || !strstr(slash, ".so"))
        return false;
    char name[PATH_MAX];
    bool has = folder_has(installation, platform_soname(slash + 1, name));
    for (size_t i = 0; i < COUNT_OF(system_folders) && !has; i++)
        has = folder_has(system_folders[i], name);
    return has;
}

deputy_status platform_load_again(const char *path, void **out_handle)
{
    *out_handle = android_dlopen_ext(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE,
                                     &(ndk_load_settings){.flags = NDK_FORCE_LOAD});
    return *out_handle ? DEPUTY_OK : fail(DEPUTY_UNAVAILABLE, "%s", dlerror());
}
