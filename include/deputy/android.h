/* What only Deputy's Android build has. The rules at the top of deputy.h hold here too. */
#ifndef DEPUTY_ANDROID_H
#define DEPUTY_ANDROID_H

#include "deputy.h"

#ifdef __cplusplus
extern "C" {
#endif

struct AHardwareBuffer;

/* Tells Deputy what it cannot find out by itself. Call it before a model is loaded; the Java
 * library does so for you. NULL leaves a value as it is.
 * - `cache_folder` gets a folder "deputy" for plans. Without one, every start tunes again.
 * - `scratch_folder` is for files that may vanish at any time. Until it is given, that is TMPDIR.
 * - `device_id` is the default for the option of that name, which rollouts go by. */
DEPUTY_EXPORT deputy_status deputy_android_set_application(const char *cache_folder,
                                                           const char *scratch_folder,
                                                           const char *device_id);

/* Engines may read this far past the end of a tensor. */
#define DEPUTY_ANDROID_SPARE_BYTES 64

/* The first `bytes` of a hardware buffer, as memory that reaches backends without a copy. It needs
 * the format BLOB, a usage that lets the CPU read, and a width of at least `bytes` +
 * DEPUTY_ANDROID_SPARE_BYTES. The memory can be written only if the usage lets the CPU write.
 * Deputy keeps a reference and a lock until deputy_memory_free. */
DEPUTY_EXPORT deputy_status deputy_android_import_buffer(struct AHardwareBuffer *buffer,
                                                         size_t bytes, deputy_memory **out);

#ifdef __cplusplus
}
#endif

#endif
