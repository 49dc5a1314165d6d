/* The layout that os/paths.h shows, and the libraries around it. */
#include "os/platform.h"

#include "base/text.h"
#include "os/system_ipc.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

const platform_traits platform = {
    .plug_in_prefix = "",
    .when_lost = "the folder \"deputy\" that belongs beside libdeputy.so is missing; install "
                 "Deputy again",
    .has_keepers = true,
    .most_workers = UINT_MAX,
};

bool platform_find_installation(const char *near, char out[PATH_MAX])
{
    /* As seen from the library, from the worker and from a program. */
    static const char *const places[] = {"deputy", "../deputy", "../lib/deputy"};
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        text_format(path, sizeof path, "%s/%s/backends/..", near, places[i]);
        if (access(path, F_OK) == 0 && realpath(path, out))
            return true;
    }
    return false;
}

deputy_status platform_locate(const char *installation, const char *name, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/%s", installation, name);
    return DEPUTY_OK;
}

char **platform_worker_environment(pool *p, const char *program)
{
    (void)program;
    return environ ? environ : POOL_NEW(p, char *, 1);
}

char *platform_soname(const char *soname, char out[PATH_MAX])
{
    return text_format(out, PATH_MAX, "%s", soname);
}

bool platform_has_library(const char *installation, const char *wanted)
{
    (void)installation, (void)wanted;
    return false;
}

static deputy_status copy_file(int source, int *out_memory)
{
    struct stat about;
    if (source < 0 || fstat(source, &about) != 0)
        return fail_errno("cannot read it");
    TRY(system_create_memory("deputy-library", (size_t)about.st_size, out_memory));
    for (off_t done = 0; done < about.st_size;)
        if (sendfile(*out_memory, source, &done, (size_t)(about.st_size - done)) <= 0)
            return fail_errno("cannot read it");
    return DEPUTY_OK;
}

/* The loader knows a library by its name and its inode, so a copy gets new ones. Its descriptor
 * stays open, which keeps the name from being used again. */
deputy_status platform_load_again(const char *path, void **out_handle)
{
    int source = open(path, O_RDONLY | O_CLOEXEC);
    int memory = -1;
    deputy_status status = copy_file(source, &memory);
    system_close(&source);
    if (status == DEPUTY_OK) {
        /* The path has the process's number, since a debugger would take /proc/self for its own. */
        char self[32] = "self";
        char copy[64];
        ssize_t length = readlink("/proc/self", self, sizeof self - 1);
        if (length > 0)
            self[length] = '\0';
        text_format(copy, sizeof copy, "/proc/%s/fd/%d", self, memory);
        *out_handle = dlopen(copy, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
        status = *out_handle ? DEPUTY_OK : fail(DEPUTY_UNAVAILABLE, "%s", dlerror());
    }
    if (status != DEPUTY_OK)
        system_close(&memory);
    return status;
}
