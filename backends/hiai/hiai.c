/* The libraries, the options and the device. */
#include "hiai.h"

#include "neural/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANK 6

/* clang-format off */
#define FUNCTION(member, name) {name, offsetof(oh_api, member)}

static const nn_function functions[] = {
    FUNCTION(device_ids, "Device_GetAllDevicesID"),
    FUNCTION(device_name, "Device_GetName"),
    FUNCTION(device_type, "Device_GetType"),
    FUNCTION(description_create, "TensorDesc_Create"),
    FUNCTION(description_destroy, "TensorDesc_Destroy"),
    FUNCTION(set_data_type, "TensorDesc_SetDataType"),
    FUNCTION(set_shape, "TensorDesc_SetShape"),
    FUNCTION(set_format, "TensorDesc_SetFormat"),
    FUNCTION(byte_size, "TensorDesc_GetByteSize"),
    FUNCTION(quantization_create, "QuantParam_Create"),
    FUNCTION(quantization_destroy, "QuantParam_Destroy"),
    FUNCTION(set_scales, "QuantParam_SetScales"),
    FUNCTION(set_zero_points, "QuantParam_SetZeroPoints"),
    FUNCTION(set_bits, "QuantParam_SetNumBits"),
    FUNCTION(model_create, "Model_Construct"),
    FUNCTION(model_destroy, "Model_Destroy"),
    FUNCTION(add_tensor, "Model_AddTensorToModel"),
    FUNCTION(set_data, "Model_SetTensorData"),
    FUNCTION(set_quantization, "Model_SetTensorQuantParams"),
    FUNCTION(set_role, "Model_SetTensorType"),
    FUNCTION(add_operation, "Model_AddOperation"),
    FUNCTION(specify, "Model_SpecifyInputsAndOutputs"),
    FUNCTION(model_finish, "Model_Finish"),
    FUNCTION(available, "Model_GetAvailableOperations"),
    FUNCTION(compilation_create, "Compilation_Construct"),
    FUNCTION(compilation_from_cache, "Compilation_ConstructForCache"),
    FUNCTION(compilation_destroy, "Compilation_Destroy"),
    FUNCTION(set_device, "Compilation_SetDevice"),
    FUNCTION(set_cache, "Compilation_SetCache"),
    FUNCTION(set_performance, "Compilation_SetPerformanceMode"),
    FUNCTION(set_priority, "Compilation_SetPriority"),
    FUNCTION(enable_float16, "Compilation_EnableFloat16"),
    FUNCTION(build, "Compilation_Build"),
    FUNCTION(executor_create, "Executor_Construct"),
    FUNCTION(executor_destroy, "Executor_Destroy"),
    FUNCTION(port_count[0], "Executor_GetInputCount"),
    FUNCTION(port_count[1], "Executor_GetOutputCount"),
    FUNCTION(describe_port[0], "Executor_CreateInputTensorDesc"),
    FUNCTION(describe_port[1], "Executor_CreateOutputTensorDesc"),
    FUNCTION(run, "Executor_RunSync"),
    FUNCTION(tensor_create, "Tensor_Create"),
    FUNCTION(tensor_destroy, "Tensor_Destroy"),
    FUNCTION(tensor_data, "Tensor_GetDataBuffer"),
};
/* clang-format on */

/* That library builds models. It needs libneural_network_core.so, which has the other calls. */
static const nn_names runtime_names = {
    .prefix = "OH_NN",
    .libraries = (const char *const[]){"libneural_network_runtime.so", NULL},
    .results = (const char *const[]){"SUCCESS", "FAILED", "INVALID_PARAMETER", "MEMORY_ERROR",
                                     "OPERATION_FORBIDDEN", "NULL_PTR", "INVALID_FILE",
                                     "UNAVALIDABLE_DEVICE", "INVALID_PATH", "TIMEOUT",
                                     "UNSUPPORTED", "CONNECTION_EXCEPTION", "SAVE_CACHE_EXCEPTION",
                                     "DYNAMIC_SHAPE", "UNAVAILABLE_DEVICE", NULL},
    .no_memory = "MEMORY_ERROR",
    .reset = "CONNECTION_EXCEPTION",
    .fix = "it needs the Neural Network Runtime of HarmonyOS or OpenHarmony 5, or one named in "
           "hiai.library",
};

static const nn_names foundation_names = {
    .prefix = "HMS_HiAI",
    .libraries = (const char *const[]){"libhiai_foundation.so", NULL},
    .fix = "only that library can keep a Kirin from using the CPU unseen, so name it in "
           "hiai.foundation",
};

static const nn_family family = {
    .max_rank = MAX_RANK,
    .create_model = operands_open_model,
    .free_model = operands_close_model,
    .add_tensor = operands_add_tensor,
    .add_node = ops_lower_node,
    .finish = operands_finish_model,
    .ask_devices = compilation_ask_device,
};

typedef struct settings {
    const char *library, *foundation;
    hiai_wishes wishes;
} settings;

static deputy_status read_option(const deputy_open_arguments *arguments,
                                 const deputy_option *option, settings *s)
{
    static const char *const modes[] = {"none", "low", "medium", "high", "extreme", NULL};
    static const char *const priorities[] = {"none", "low", "medium", "high", NULL};
    if (strcmp(option->key, "performance_mode") == 0)
        return driver_read_choice(arguments, option, modes, &s->wishes.performance);
    if (strcmp(option->key, "priority") == 0)
        return driver_read_choice(arguments, option, priorities, &s->wishes.priority);
    if (strcmp(option->key, "library") == 0)
        s->library = option->value;
    else if (strcmp(option->key, "foundation") == 0)
        s->foundation = option->value;
    else
        return arguments->core->fail(DEPUTY_INVALID,
                                     "%s has no option \"%s\": it has library, foundation, "
                                     "performance_mode and priority",
                                     arguments->name, option->key);
    return DEPUTY_OK;
}

/* A Kirin lists its NPU twice. As HIAI_F it takes only models that Huawei's tools have compiled. */
static bool is_for_precompiled(const char *name)
{
    return strcmp(name, "HIAI_F") == 0;
}

static deputy_status describe(const hiai *h, size_t id, nn_device_facts *out)
{
    int type = 0;
    *out = (nn_device_facts){0};
    TRY(OH_CALL(h, device_name, id, &out->name));
    TRY(OH_CALL(h, device_type, id, &type));
    out->kind = type == OH_DEVICE_ACCELERATOR ? DEPUTY_DEVICE_NPU
                : type == OH_DEVICE_GPU       ? DEPUTY_DEVICE_GPU
                                              : DEPUTY_DEVICE_CPU;
    out->is_unfit = is_for_precompiled(out->name);
    return DEPUTY_OK;
}

static deputy_status choose_device(hiai *h, const char *name, bool *out_is_hiai)
{
    nn_driver *d = &h->driver;
    nn_device_facts all[NN_MAX_DEVICES];
    const size_t *ids = NULL;
    uint32_t count = 0;
    bool lists_hiai = false;
    TRY(OH_CALL(h, device_ids, &ids, &count));
    count = count < NN_MAX_DEVICES ? count : NN_MAX_DEVICES;
    for (uint32_t i = 0; i < count; i++) {
        TRY(describe(h, ids[i], &all[i]));
        lists_hiai |= all[i].is_unfit;
    }
    deputy_status status = driver_choose_devices(d, all, count, name, 1);
    if (lists_hiai && (status != DEPUTY_OK ? !name[0] : is_for_precompiled(d->device_names)))
        return d->core->fail(DEPUTY_UNAVAILABLE,
                             "HIAI_F takes only precompiled models, and Deputy needs the device "
                             "whose name starts with NPU_, which not every Kirin offers");
    TRY(status);
    if (d->device_count > 1)
        return d->core->fail(DEPUTY_INVALID, "name one device: a model cannot span %s", name);
    h->device = ids[d->used[0]];
    *out_is_hiai =
        d->device_kind == DEPUTY_DEVICE_NPU && (lists_hiai || strcasestr(d->device_names, "kirin"));
    return DEPUTY_OK;
}

static deputy_status open_foundation(hiai *h, const char *named)
{
    static const nn_function options[] = {
        {"Options_SetModelDeviceOrder", offsetof(hiai_foundation, set_device_order)},
        {"Options_SetFallbackMode", offsetof(hiai_foundation, set_fallback)},
    };
    nn_driver foundation = {.core = h->driver.core, .names = &foundation_names};
    const char *(*get_version)(void) = NULL;
    TRY(driver_open_library(&foundation, named));
    TRY(driver_require_all(&foundation, options, COUNT_OF(options), &h->foundation));
    TRY(driver_require(&foundation, "_GetVersion", (void *)&get_version));
    const char *version = get_version();
    snprintf(h->driver.version, sizeof h->driver.version, "HiAI %s", version ? version : "unknown");
    return DEPUTY_OK;
}

static deputy_status set_up(hiai *h, const deputy_open_arguments *arguments)
{
    settings s = {.wishes = {.float16 = true, .cache = true}};
    bool is_hiai = false;
    for (uint32_t i = 0; i < arguments->option_count; i++)
        TRY(read_option(arguments, &arguments->options[i], &s));
    TRY(driver_open_library(&h->driver, s.library));
    TRY(driver_require_all(&h->driver, functions, COUNT_OF(functions), &h->api));
    /* The runtime tells no version. A device's name ends with its driver's. */
    snprintf(h->driver.version, sizeof h->driver.version, "Neural Network Runtime");
    TRY(choose_device(h, arguments->argument, &is_hiai));
    if (is_hiai)
        TRY(open_foundation(h, s.foundation));
    return compilation_find_wishes(h, s.wishes);
}

static deputy_status hiai_open(const deputy_open_arguments *arguments, void **out_backend)
{
    hiai *h = malloc(sizeof *h);
    if (!h)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    *h = (hiai){.driver = {.core = arguments->core, .family = &family, .names = &runtime_names}};
    deputy_status status = set_up(h, arguments);
    if (status != DEPUTY_OK) {
        free(h);
        return status;
    }
    *out_backend = h;
    return DEPUTY_OK;
}

static deputy_status hiai_capabilities(void *backend, deputy_capabilities *out)
{
    const hiai *h = backend;
    TRY(driver_capabilities(backend, out));
    if (!h->granted.cache)
        out->features &= ~(uint32_t)DEPUTY_SAVES;
    if (!h->granted.float16) {
        out->mode_count = 1;
        out->modes[0].precision = DEPUTY_PRECISION_FLOAT32;
    }
    return DEPUTY_OK;
}

const deputy_backend_table *deputy_backend(void)
{
    static const deputy_backend_table table = {
        .version = DEPUTY_BACKEND_VERSION,
        .kind = "hiai",
        .aliases = "kirin,nnrt",
        .summary = "Huawei's Kirin NPUs, through HarmonyOS's Neural Network Runtime",
        .priority = 60,
        .default_arguments = "",
        .open = hiai_open,
        .close = driver_close,
        .capabilities = hiai_capabilities,
        .accept = model_accept,
        .compile = slice_compile,
        .run = slice_run,
        .release = slice_release,
        .save = slice_save,
        .load = slice_load,
    };
    return &table;
}
