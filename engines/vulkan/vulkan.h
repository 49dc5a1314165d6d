/* Which GPU is there. The engines' WebGPU code does not say, so Vulkan, beneath it, is asked. */
#ifndef DEPUTY_VULKAN_VULKAN_H
#define DEPUTY_VULKAN_VULKAN_H

#include <deputy/backend.h>

typedef struct gpu_device {
    char name[128];
    uint32_t driver_version;
    bool is_software;
} gpu_device;

/* The one that WebGPU will choose: a discrete GPU, else an integrated one, else any. */
deputy_status vulkan_find_device(const deputy_core *core, gpu_device *out);

#endif
