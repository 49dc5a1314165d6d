/* What Deputy uses of the NDK beyond POSIX. It is declared here so that this folder compiles, and
 * is linted, without the NDK. tests/android holds it against Android's own headers. */
#ifndef DEPUTY_OS_ANDROID_NDK_H
#define DEPUTY_OS_ANDROID_NDK_H

#include <stddef.h>
#include <stdint.h>

/* ---- Bionic, which is linked ---- */

#define NDK_PROPERTY_SIZE 92
#define NDK_PURGE (-101) /* For mallopt. */
#define NDK_FORCE_LOAD 0x40

typedef struct ndk_load_settings {
    uint64_t flags;
    void *reserved_address;
    size_t reserved_bytes;
    int relro_descriptor, library_descriptor;
    int64_t library_offset;
    void *library_namespace;
} ndk_load_settings;

int __system_property_get(const char *name, char *out_value);
void *android_dlopen_ext(const char *path, int flags, const ndk_load_settings *settings);

/* ---- Libraries that are opened when first needed, so that a worker starts without them ---- */

struct AHardwareBuffer;
struct AHardwareBuffer_Desc;
struct AThermalManager;

enum { NDK_LOG_DEBUG = 3, NDK_LOG_INFO, NDK_LOG_WARN, NDK_LOG_ERROR };

#define NDK_FORMAT_BLOB 0x21
#define NDK_USAGE_CPU_READ 0x0f
#define NDK_USAGE_CPU_WRITE 0xf0

/* AHardwareBuffer_Desc */
typedef struct ndk_buffer_description {
    uint32_t width, height, layers, format;
    uint64_t usage;
    uint32_t stride, rfu0;
    uint64_t rfu1;
} ndk_buffer_description;

/* The types of functions, each named after the one that it describes. */
typedef int ndk___android_log_write(int priority, const char *tag, const char *text);

typedef struct AThermalManager *ndk_AThermal_acquireManager(void);
typedef int ndk_AThermal_getCurrentThermalStatus(struct AThermalManager *);
typedef float ndk_AThermal_getThermalHeadroom(struct AThermalManager *, int forecast_seconds);

struct ARect;
typedef void ndk_AHardwareBuffer_acquire(struct AHardwareBuffer *);
typedef void ndk_AHardwareBuffer_release(struct AHardwareBuffer *);
typedef void ndk_AHardwareBuffer_describe(const struct AHardwareBuffer *,
                                          struct AHardwareBuffer_Desc *);
typedef int ndk_AHardwareBuffer_lock(struct AHardwareBuffer *, uint64_t usage, int32_t fence,
                                     const struct ARect *, void **out_data);
typedef int ndk_AHardwareBuffer_unlock(struct AHardwareBuffer *, int32_t *out_fence);
typedef int ndk_AHardwareBuffer_sendHandleToUnixSocket(const struct AHardwareBuffer *, int socket);
typedef int ndk_AHardwareBuffer_recvHandleFromUnixSocket(int socket, struct AHardwareBuffer **out);

/* The function, or NULL. Its library stays open. */
void *ndk_find(const char *library, const char *name);
#define NDK_FIND(library, name) ((ndk_##name *)ndk_find(library, #name))

#endif
