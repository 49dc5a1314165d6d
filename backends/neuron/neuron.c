/* MediaTek's NPUs, through NeuroPilot's Neuron adapter. */
#include "neural/nnapi/neural.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NETWORK_FILE "network"
#define LEAST_MAJOR 5

static deputy_status identify(neural *n)
{
    uint8_t version[3] = {0};
    int (*get_version)(uint8_t *) = NULL;
    TRY(driver_require(&n->driver, "_getVersion", (void *)&get_version));
    TRY(driver_check(&n->driver, get_version(version), "its version"));
    snprintf(n->driver.version, sizeof n->driver.version, "Neuron %u.%u.%u", version[0], version[1],
             version[2]);
    if (version[0] < LEAST_MAJOR)
        return n->driver.core->fail(DEPUTY_UNAVAILABLE, "%s is %s, which is too old; %s",
                                    n->driver.library_name, n->driver.version,
                                    n->driver.names->fix);
    return DEPUTY_OK;
}

/* The API gives a device's name, and not its kind. The MDLA is the NPU proper: the library has been
 * reported to abort when it may also use the other engines. */
static nn_device_facts describe(const neural *n, const nn_device *device, const char *name)
{
    (void)n, (void)device;
    return (nn_device_facts){.kind = strcasestr(name, "cpu")   ? DEPUTY_DEVICE_CPU
                                     : strcasestr(name, "gpu") ? DEPUTY_DEVICE_GPU
                                                               : DEPUTY_DEVICE_NPU,
                             .stands_alone = strcasestr(name, "mdla") != NULL};
}

/* Ports without padding can be Deputy's own buffers. It is a hint, so it may well fail. */
static deputy_status prepare(nn_network *w)
{
    int (*trim)(nn_compilation *, bool) = NULL;
    TRY(driver_require(&w->neural->driver, "Compilation_setTrimIOAlignment", (void *)&trim));
    trim(w->compilation, true);
    return neural_restores(w->neural) ? DEPUTY_OK : neural_use_cache(w);
}

static size_t padded_bytes(const nn_network *w, bool is_output, uint32_t port)
{
    int (*get_size)(nn_compilation *, int32_t, size_t *) = NULL;
    *(void **)&get_size =
        driver_symbol(&w->neural->driver, is_output ? "Compilation_getOutputPaddedSize"
                                                    : "Compilation_getInputPaddedSize");
    size_t bytes = 0;
    return get_size && get_size(w->compilation, (int32_t)port, &bytes) == 0 ? bytes : 0;
}

/* The library gives up a network only before its first execution, so it is kept in a file. */
static deputy_status store(nn_network *w)
{
    const neural *n = w->neural;
    int (*get_size)(nn_compilation *, size_t *) = NULL;
    int (*copy_out)(nn_compilation *, void *, size_t) = NULL;
    size_t bytes = 0;
    if (!neural_restores(n))
        return DEPUTY_OK;
    TRY(driver_require(&n->driver, "Compilation_getCompiledNetworkSize", (void *)&get_size));
    TRY(driver_require(&n->driver, "Compilation_storeCompiledNetwork", (void *)&copy_out));
    TRY(driver_check(&n->driver, get_size(w->compilation, &bytes), "the compiled network's size"));
    void *data = malloc(bytes + 1);
    if (!data)
        return n->driver.core->fail(DEPUTY_NO_MEMORY, "out of memory");
    deputy_status status = driver_check(&n->driver, copy_out(w->compilation, data, bytes),
                                        "storing the compiled network");
    if (status == DEPUTY_OK)
        status = folder_write_file(&w->folder, NETWORK_FILE, data, bytes);
    free(data);
    return status;
}

static deputy_status restore(nn_network *w)
{
    int (*copy_in)(nn_model **, nn_compilation **, const void *, size_t) = NULL;
    size_t bytes = 0;
    TRY(driver_require(&w->neural->driver, "Model_restoreFromCompiledNetwork", (void *)&copy_in));
    TRY(folder_read_file(&w->folder, NETWORK_FILE, &w->held, &bytes));
    return driver_check(&w->neural->driver, copy_in(&w->model, &w->compilation, w->held, bytes),
                        "restoring a compiled network");
}

static const nn_dialect dialect = {
    .names =
        {
            .prefix = "Neuron",
            .libraries =
                (const char *const[]){"libneuronusdk_adapter.mtk.so",
                                      "libneuronusdk_adapter.9.mtk.so", "libneuronusdk_adapter.so",
                                      "libneuron_adapter_mgvi.so", "libneuron_adapter.so", NULL},
            .results =
                (const char *const[]){"NO_ERROR", "OUT_OF_MEMORY", "INCOMPLETE", "UNEXPECTED_NULL",
                                      "BAD_DATA", "OP_FAILED", "UNMAPPABLE", "BAD_STATE",
                                      "BAD_VERSION", NN_LATER_RESULTS, NULL},
            .fix = "install MediaTek's NeuroPilot runtime, 5.0 or later, or name its adapter "
                   "library in "
                   "neuron.library",
            NN_GRAVE_RESULTS,
        },
    .preferences = (const char *const[]){NN_PREFERENCES, "turbo_boost", NULL},
    .reuses_executions = true,
    .wants_dma_bufs = true,
    .identify = identify,
    .describe = describe,
    .prepare = prepare,
    .store = store,
    .restore = restore,
    .padded_bytes = padded_bytes,
};

static deputy_status neuron_open(const deputy_open_arguments *arguments, void **out_backend)
{
    return neural_open(&dialect, arguments, out_backend);
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "neuron",
        .aliases = "mediatek,neuropilot",
        .summary = "MediaTek's NPUs, through NeuroPilot",
        .priority = 60,
        .default_arguments = "",
        .open = neuron_open,
        NEURAL_SLOTS,
    };
    return &table;
}
