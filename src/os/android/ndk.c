#include "os/android/ndk.h"

#include <dlfcn.h>

void *ndk_find(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    return handle ? dlsym(handle, name) : NULL;
}
