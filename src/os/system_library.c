#include "os/system_library.h"

#include "base/text.h"
#include "os/system_ipc.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct image {
    struct image *next;
    void *original, *copy;
} image;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static image *images;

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

/* The loader knows a library by its name and its inode, so the copy gets new ones. Its descriptor
 * stays open, which keeps the name from being used again. */
static deputy_status load_copy(void *handle, void **out_copy)
{
    struct link_map *map;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
        return fail(DEPUTY_UNAVAILABLE, "cannot find a library's file: %s", dlerror());
    int source = open(map->l_name, O_RDONLY | O_CLOEXEC);
    int memory = -1;
    deputy_status status = copy_file(source, &memory);
    system_close(&source);
    if (status == DEPUTY_OK) {
        /* The path has the process's number, since a debugger would take /proc/self for its own. */
        char self[32] = "self";
        char path[64];
        ssize_t length = readlink("/proc/self", self, sizeof self - 1);
        if (length > 0)
            self[length] = '\0';
        text_format(path, sizeof path, "/proc/%s/fd/%d", self, memory);
        *out_copy = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
        status = *out_copy ? DEPUTY_OK : fail(DEPUTY_UNAVAILABLE, "%s", dlerror());
    }
    if (status != DEPUTY_OK)
        system_close(&memory);
    return status_context(status, "cannot load a second copy of %s", map->l_name);
}

static deputy_status find_or_load(void *handle, void **out_copy)
{
    for (const image *known = images; known; known = known->next) {
        *out_copy = known->copy;
        if (known->original == handle)
            return DEPUTY_OK;
    }
    image *fresh = malloc(sizeof *fresh);
    deputy_status status = fresh ? load_copy(handle, out_copy) : fail_memory();
    if (status != DEPUTY_OK) {
        free(fresh);
        return status;
    }
    *fresh = (image){images, handle, *out_copy};
    images = fresh;
    return DEPUTY_OK;
}

deputy_status system_copy_library(void *handle, void **out_copy)
{
    pthread_mutex_lock(&lock);
    deputy_status status = find_or_load(handle, out_copy);
    pthread_mutex_unlock(&lock);
    return status;
}
