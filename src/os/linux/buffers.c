/* On Linux every buffer that can be shared has a descriptor. */
#include "os/platform.h"

static deputy_status refuse(void)
{
    return fail(DEPUTY_UNSUPPORTED, "only Android has hardware buffers");
}

deputy_status platform_buffer_hold(hardware_buffer *buffer, size_t bytes, bool may_write,
                                   void **out_data)
{
    (void)buffer, (void)bytes, (void)may_write, (void)out_data;
    return refuse();
}

void platform_buffer_release(hardware_buffer *buffer)
{
    (void)buffer;
}

deputy_status platform_buffer_pack(hardware_buffer *buffer, int *out_descriptor)
{
    (void)buffer, (void)out_descriptor;
    return refuse();
}

deputy_status platform_buffer_unpack(int descriptor, size_t bytes, bool may_write,
                                     hardware_buffer **out_buffer, void **out_data)
{
    (void)descriptor, (void)bytes, (void)may_write, (void)out_buffer, (void)out_data;
    return refuse();
}
