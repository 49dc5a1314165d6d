/* Whatever has a driver for Android's Neural Networks API. */
#include "neural/nnapi/neural.h"

#include <stdio.h>

enum { TYPE_CPU = 2, TYPE_GPU = 3 };

static deputy_status identify(neural *n)
{
    int64_t (*get_level)(void) = NULL;
    *(void **)&get_level = driver_symbol(&n->driver, "_getRuntimeFeatureLevel");
    if (get_level)
        snprintf(n->driver.version, sizeof n->driver.version, "NNAPI feature level %lld",
                 (long long)get_level());
    else
        snprintf(n->driver.version, sizeof n->driver.version, "NNAPI of Android 11 or earlier");
    return DEPUTY_OK;
}

static nn_device_facts describe(const neural *n, const nn_device *device, const char *name)
{
    (void)name;
    int (*get_type)(const nn_device *, int32_t *) = NULL;
    int (*get_version)(const nn_device *, const char **) = NULL;
    *(void **)&get_type = driver_symbol(&n->driver, "Device_getType");
    *(void **)&get_version = driver_symbol(&n->driver, "Device_getVersion");
    int32_t type = TYPE_CPU;
    nn_device_facts facts = {0};
    if (get_type && get_type(device, &type) == 0 && type != TYPE_CPU)
        facts.kind = type == TYPE_GPU ? DEPUTY_DEVICE_GPU : DEPUTY_DEVICE_NPU;
    if (get_version && get_version(device, &facts.version) != 0)
        facts.version = NULL;
    return facts;
}

static const nn_dialect dialect = {
    .names =
        {
            .prefix = "ANeuralNetworks",
            .libraries = (const char *const[]){"libneuralnetworks.so", NULL},
            .results = (const char *const[]){"NO_ERROR", "OUT_OF_MEMORY", "INCOMPLETE",
                                             "UNEXPECTED_NULL", "BAD_DATA", "OP_FAILED",
                                             "BAD_STATE", "UNMAPPABLE", NN_LATER_RESULTS, NULL},
            .fix =
                "it needs the NNAPI of Android 10 or later, or a vendor's named in nnapi.library",
            NN_GRAVE_RESULTS,
        },
    .preferences = (const char *const[]){NN_PREFERENCES, NULL},
    .identify = identify,
    .describe = describe,
    .prepare = neural_use_cache,
};

static deputy_status nnapi_open(const deputy_open_arguments *arguments, void **out_backend)
{
    return neural_open(&dialect, arguments, out_backend);
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "nnapi",
        .summary = "Drivers for Android's Neural Networks API",
        .open = nnapi_open,
        NEURAL_SLOTS,
    };
    return &table;
}
