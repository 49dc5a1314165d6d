#include "os/system_library.h"

#include "os/platform.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

typedef struct image {
    struct image *next;
    void *original, *copy;
} image;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static image *images;

static deputy_status find_or_load(const Dl_info *original, void **out_copy)
{
    for (const image *known = images; known; known = known->next) {
        *out_copy = known->copy;
        if (known->original == original->dli_fbase)
            return DEPUTY_OK;
    }
    image *fresh = malloc(sizeof *fresh);
    deputy_status status =
        fresh ? platform_load_again(original->dli_fname, out_copy) : fail_memory();
    if (status != DEPUTY_OK) {
        free(fresh);
        return status_context(status, "cannot load a second copy of %s", original->dli_fname);
    }
    *fresh = (image){images, original->dli_fbase, *out_copy};
    images = fresh;
    return DEPUTY_OK;
}

deputy_status system_copy_library(const void *within, void **out_copy)
{
    Dl_info original;
    if (!dladdr(within, &original))
        return fail(DEPUTY_UNAVAILABLE, "cannot find a library's file");
    pthread_mutex_lock(&lock);
    deputy_status status = find_or_load(&original, out_copy);
    pthread_mutex_unlock(&lock);
    return status;
}
