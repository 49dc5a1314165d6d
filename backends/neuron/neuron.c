/* MediaTek's NPUs, through NeuroPilot's Neuron adapter. */
#include "neural/neural.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NETWORK_FILE "network"
#define LEAST_MAJOR 5

static deputy_status identify(neural *n)
{
    uint8_t version[3] = {0};
    int (*get_version)(uint8_t *) = NULL;
    TRY(neural_require(n, "_getVersion", (void *)&get_version));
    TRY(neural_check(n, get_version(version), "its version"));
    snprintf(n->version, sizeof n->version, "Neuron %u.%u.%u", version[0], version[1], version[2]);
    if (version[0] < LEAST_MAJOR)
        return n->core->fail(DEPUTY_UNAVAILABLE, "%s is %s, which is too old; %s", n->library_name,
                             n->version, n->dialect->fix);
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
    TRY(neural_require(w->neural, "Compilation_setTrimIOAlignment", (void *)&trim));
    trim(w->compilation, true);
    return neural_restores(w->neural) ? DEPUTY_OK : neural_use_cache(w);
}

static size_t padded_bytes(const nn_network *w, bool is_output, uint32_t port)
{
    int (*get_size)(nn_compilation *, int32_t, size_t *) = NULL;
    *(void **)&get_size = neural_symbol(w->neural, is_output ? "Compilation_getOutputPaddedSize"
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
    TRY(neural_require(n, "Compilation_getCompiledNetworkSize", (void *)&get_size));
    TRY(neural_require(n, "Compilation_storeCompiledNetwork", (void *)&copy_out));
    TRY(neural_check(n, get_size(w->compilation, &bytes), "the compiled network's size"));
    void *data = malloc(bytes + 1);
    if (!data)
        return n->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    deputy_status status =
        neural_check(n, copy_out(w->compilation, data, bytes), "storing the compiled network");
    if (status == DEPUTY_OK)
        status = neural_write_file(w, NETWORK_FILE, data, bytes);
    free(data);
    return status;
}

static deputy_status restore(nn_network *w)
{
    int (*copy_in)(nn_model **, nn_compilation **, const void *, size_t) = NULL;
    size_t bytes = 0;
    TRY(neural_require(w->neural, "Model_restoreFromCompiledNetwork", (void *)&copy_in));
    TRY(neural_read_file(w, NETWORK_FILE, &w->held, &bytes));
    return neural_check(w->neural, copy_in(&w->model, &w->compilation, w->held, bytes),
                        "restoring a compiled network");
}

static const nn_dialect dialect = {
    .prefix = "Neuron",
    .libraries = (const char *const[]){"libneuronusdk_adapter.mtk.so",
                                       "libneuronusdk_adapter.9.mtk.so", "libneuronusdk_adapter.so",
                                       "libneuron_adapter_mgvi.so", "libneuron_adapter.so", NULL},
    .results = (const char *const[]){"NO_ERROR", "OUT_OF_MEMORY", "INCOMPLETE", "UNEXPECTED_NULL",
                                     "BAD_DATA", "OP_FAILED", "UNMAPPABLE", "BAD_STATE",
                                     "BAD_VERSION", NN_LATER_RESULTS, NULL},
    .preferences = (const char *const[]){NN_PREFERENCES, "turbo_boost", NULL},
    .fix = "install MediaTek's NeuroPilot runtime, 5.0 or later, or name its adapter library in "
           "neuron.library",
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
