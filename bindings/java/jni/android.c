/* The native methods of dev.deputy.Native that only Android has. */
#include "java.h"

#include <deputy/android.h>

#include <dlfcn.h>
#include <stdlib.h>

METHOD(void, setApplication, JAVA, jbyteArray cache, jbyteArray scratch, jbyteArray id)
{
    char *cache_folder = java_copy_in(env, cache);
    char *scratch_folder = java_copy_in(env, scratch);
    char *device_id = java_copy_in(env, id);
    if (device_id)
        java_check(env, native,
                   deputy_android_set_application(cache_folder, scratch_folder, device_id));
    free(cache_folder);
    free(scratch_folder);
    free(device_id);
}

METHOD(jlong, importBuffer, JAVA, jobject buffer, jint bytes)
{
    struct AHardwareBuffer *(*unwrap)(JNIEnv *, jobject) = NULL;
    void *library = dlopen("libandroid.so", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    *(void **)&unwrap = library ? dlsym(library, "AHardwareBuffer_fromHardwareBuffer") : NULL;
    deputy_memory *memory = NULL;
    if (unwrap)
        java_check(env, native,
                   deputy_android_import_buffer(unwrap(env, buffer), (size_t)bytes, &memory));
    else
        java_throw(env, "java/lang/UnsatisfiedLinkError", "libandroid.so has no hardware buffers");
    return (intptr_t)memory;
}
