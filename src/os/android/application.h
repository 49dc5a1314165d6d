/* What only the application knows. Safe from any thread. */
#ifndef DEPUTY_OS_ANDROID_APPLICATION_H
#define DEPUTY_OS_ANDROID_APPLICATION_H

#include "base/status.h"

/* As deputy_android_set_application. */
MUST_CHECK deputy_status application_set(const char *cache_folder, const char *scratch_folder,
                                         const char *device_id);

#endif
