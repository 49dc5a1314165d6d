#include "vulkan/vulkan.h"

#include <dlfcn.h>
#include <stdio.h>

#define FIX "install a Vulkan driver for the GPU, and Vulkan's loader (libvulkan1 on Debian)"
#define MAX_DEVICES 16

enum { INSTANCE_CREATE_INFO = 1 };
enum { DEVICE_INTEGRATED = 1, DEVICE_DISCRETE = 2, DEVICE_SOFTWARE = 4 };

typedef struct instance_info {
    int structure_type;
    const void *next;
    uint32_t flags;
    const void *application;
    uint32_t layer_count;
    const char *const *layers;
    uint32_t extension_count;
    const char *const *extensions;
} instance_info;

typedef struct device_properties {
    uint32_t api_version, driver_version, vendor, device;
    int type;
    char name[256];
    uint64_t rest[128]; /* More than the limits and flags that follow. */
} device_properties;

static int rank_of(int type)
{
    return type == DEVICE_DISCRETE ? 3 : type == DEVICE_INTEGRATED ? 2 : type != DEVICE_SOFTWARE;
}

deputy_status vulkan_find_device(const deputy_core *core, gpu_device *out)
{
    void *loader = NULL;
    deputy_status status = core->open_library(NULL, NULL, "libvulkan.so.1", FIX, &loader);
    if (status != DEPUTY_OK)
        return status;
    int (*create)(const instance_info *, const void *, void **) = dlsym(loader, "vkCreateInstance");
    int (*list)(void *, uint32_t *, void **) = dlsym(loader, "vkEnumeratePhysicalDevices");
    void (*describe)(void *, device_properties *) = dlsym(loader, "vkGetPhysicalDeviceProperties");
    void (*destroy)(void *, const void *) = dlsym(loader, "vkDestroyInstance");
    void *instance = NULL;
    if (!create || !list || !describe || !destroy ||
        create(&(instance_info){.structure_type = INSTANCE_CREATE_INFO}, NULL, &instance) != 0)
        return core->fail(DEPUTY_UNAVAILABLE, "Vulkan has no driver: " FIX);

    void *devices[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (list(instance, &count, devices) < 0)
        count = 0;
    int best = -1;
    for (uint32_t i = 0; i < count; i++) {
        device_properties found;
        describe(devices[i], &found);
        if (rank_of(found.type) <= best)
            continue;
        best = rank_of(found.type);
        snprintf(out->name, sizeof out->name, "%s", found.name);
        out->driver_version = found.driver_version;
        out->is_software = found.type == DEVICE_SOFTWARE;
    }
    destroy(instance, NULL);
    return count ? DEPUTY_OK : core->fail(DEPUTY_UNAVAILABLE, "Vulkan finds no GPU: " FIX);
}
