/* No public call gives an AHardwareBuffer's descriptor. But Android passes the buffer itself over a
 * socket, and one of the format BLOB may stay locked in several processes, as shared memory. */
#include "os/platform.h"

#include "os/android/ndk.h"
#include "os/system_ipc.h"

#include <deputy/backend.h>

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#define ALIGNMENT 4096 /* It suits every backend. */
#define FIND(name) NDK_FIND("libnativewindow.so", AHardwareBuffer_##name)

static struct {
    ndk_AHardwareBuffer_acquire *acquire;
    ndk_AHardwareBuffer_release *release;
    ndk_AHardwareBuffer_describe *describe;
    ndk_AHardwareBuffer_lock *lock;
    ndk_AHardwareBuffer_unlock *unlock;
    ndk_AHardwareBuffer_sendHandleToUnixSocket *send;
    ndk_AHardwareBuffer_recvHandleFromUnixSocket *receive;
} api;

static void find_functions(void)
{
    api.acquire = FIND(acquire);
    api.release = FIND(release);
    api.describe = FIND(describe);
    api.lock = FIND(lock);
    api.unlock = FIND(unlock);
    api.send = FIND(sendHandleToUnixSocket);
    api.receive = FIND(recvHandleFromUnixSocket);
}

static deputy_status open_api(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_functions);
    if (api.acquire && api.release && api.describe && api.lock && api.unlock && api.send &&
        api.receive)
        return DEPUTY_OK;
    return fail(DEPUTY_UNAVAILABLE, "cannot load AHardwareBuffer from libnativewindow.so");
}

/* Those functions give 0, or a negative errno. */
static deputy_status check(int result, const char *action)
{
    errno = -result;
    return result ? fail_errno("cannot %s the hardware buffer", action) : DEPUTY_OK;
}

deputy_status platform_buffer_hold(hardware_buffer *buffer, size_t bytes, bool may_write,
                                   void **out_data)
{
    TRY(open_api());
    ndk_buffer_description about = {0};
    api.describe(buffer, (struct AHardwareBuffer_Desc *)&about);
    if (about.format != NDK_FORMAT_BLOB || !(about.usage & NDK_USAGE_CPU_READ))
        return fail(DEPUTY_INVALID,
                    "a hardware buffer needs the format BLOB and the usage CPU_READ_OFTEN; this "
                    "one has the format 0x%x and the usage 0x%llx",
                    about.format, (unsigned long long)about.usage);
    if (bytes == 0 || bytes > about.width || about.width - bytes < DEPUTY_BUFFER_PADDING)
        return fail(DEPUTY_INVALID,
                    "a hardware buffer of %u bytes cannot hold %zu: engines read past a tensor's "
                    "end, so allocate %d bytes more than you use",
                    about.width, bytes, DEPUTY_BUFFER_PADDING);
    uint64_t usage = about.usage & (NDK_USAGE_CPU_READ | (may_write ? NDK_USAGE_CPU_WRITE : 0));
    TRY(check(api.lock(buffer, usage, -1, NULL, out_data), "lock"));
    if ((uintptr_t)*out_data % ALIGNMENT != 0) {
        api.unlock(buffer, NULL);
        return fail(DEPUTY_UNSUPPORTED, "this device does not align hardware buffers to a page; "
                                        "use deputy_memory_create");
    }
    api.acquire(buffer);
    return DEPUTY_OK;
}

void platform_buffer_release(hardware_buffer *buffer)
{
    api.unlock(buffer, NULL);
    api.release(buffer);
}

/* The descriptor is a socket in which the buffer waits. */
deputy_status platform_buffer_pack(hardware_buffer *buffer, int *out_descriptor)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return fail_errno("cannot make a socket");
    deputy_status status = check(api.send(buffer, ends[0]), "send");
    close(ends[0]);
    *out_descriptor = ends[1];
    if (status != DEPUTY_OK)
        system_close(out_descriptor);
    return status;
}

deputy_status platform_buffer_unpack(int descriptor, size_t bytes, bool may_write,
                                     hardware_buffer **out_buffer, void **out_data)
{
    TRY(open_api());
    hardware_buffer *received = NULL;
    TRY(check(api.receive(descriptor, &received), "receive"));
    deputy_status status = platform_buffer_hold(received, bytes, may_write, out_data);
    api.release(received);
    *out_buffer = status == DEPUTY_OK ? received : NULL;
    return status;
}
