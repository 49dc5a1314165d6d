/* deputy/android.h */
#include "app/arguments.h"

#include "os/android/application.h"
#include "os/shared_memory.h"

#include <deputy/android.h>
#include <deputy/backend.h>

_Static_assert(DEPUTY_ANDROID_SPARE_BYTES == DEPUTY_BUFFER_PADDING, "they name the same bytes");

deputy_status deputy_android_set_application(const char *cache_folder, const char *scratch_folder,
                                             const char *device_id)
{
    return application_set(cache_folder, scratch_folder, device_id);
}

deputy_status deputy_android_import_buffer(struct AHardwareBuffer *buffer, size_t bytes,
                                           deputy_memory **out)
{
    REQUIRE_OUT(out);
    REQUIRE(buffer);
    shared_memory *memory;
    TRY(shared_memory_import_buffer(buffer, bytes, &memory));
    *out = (deputy_memory *)memory;
    return DEPUTY_OK;
}
