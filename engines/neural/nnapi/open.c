/* The library, the options and the devices. */
#include "neural/nnapi/operands.h"
#include "neural/nnapi/ops.h"

#include <stdlib.h>
#include <string.h>

#define FAST_SINGLE_ANSWER 1
#define LOW_PRIORITY 90
#define PRIORITY_STEP 10

#define FUNCTION(member, name)                                                                     \
    {                                                                                              \
        name, offsetof(nn_api, member)                                                             \
    }

static const nn_function functions[] = {
    FUNCTION(device_count, "_getDeviceCount"),
    FUNCTION(device_at, "_getDevice"),
    FUNCTION(device_name, "Device_getName"),
    FUNCTION(model_create, "Model_create"),
    FUNCTION(model_free, "Model_free"),
    FUNCTION(add_operand, "Model_addOperand"),
    FUNCTION(set_value, "Model_setOperandValue"),
    FUNCTION(set_channel_scales, "Model_setOperandSymmPerChannelQuantParams"),
    FUNCTION(add_operation, "Model_addOperation"),
    FUNCTION(identify, "Model_identifyInputsAndOutputs"),
    FUNCTION(allow_float16, "Model_relaxComputationFloat32toFloat16"),
    FUNCTION(model_finish, "Model_finish"),
    FUNCTION(supported, "Model_getSupportedOperationsForDevices"),
    FUNCTION(compilation_create, "Compilation_createForDevices"),
    FUNCTION(compilation_free, "Compilation_free"),
    FUNCTION(set_preference, "Compilation_setPreference"),
    FUNCTION(compilation_finish, "Compilation_finish"),
    FUNCTION(memory_create, "Memory_createFromFd"),
    FUNCTION(memory_free, "Memory_free"),
    FUNCTION(execution_create, "Execution_create"),
    FUNCTION(execution_free, "Execution_free"),
    FUNCTION(bind[0], "Execution_setInput"),
    FUNCTION(bind[1], "Execution_setOutput"),
    FUNCTION(bind_memory[0], "Execution_setInputFromMemory"),
    FUNCTION(bind_memory[1], "Execution_setOutputFromMemory"),
    FUNCTION(compute, "Execution_compute"),
};

static const nn_family family = {
    .max_rank = NNAPI_MAX_RANK,
    .create_model = operands_create_model,
    .free_model = operands_free_model,
    .add_tensor = operands_tensor,
    .add_node = ops_add_node,
    .finish = operands_finish,
    .ask_devices = operands_ask_devices,
};

bool neural_is_transient(const neural *n, int result)
{
    return result != 0 && strstr(driver_result_name(&n->driver, result), "_TRANSIENT");
}

bool neural_restores(const neural *n)
{
    return n->dialect->restore && n->preference == FAST_SINGLE_ANSWER && !n->priority;
}

static deputy_status open_library(neural *n, const char *named)
{
    TRY(driver_open_library(&n->driver, named));
    TRY(n->dialect->identify(n));
    TRY(driver_require_all(&n->driver, functions, COUNT_OF(functions), &n->api));
    if (n->priority)
        return driver_require(&n->driver, "Compilation_setPriority", (void *)&n->api.set_priority);
    return DEPUTY_OK;
}

/* ---- Options -------------------------------------------------------------------------------- */

static deputy_status read_option(neural *n, const deputy_open_arguments *arguments,
                                 const deputy_option *option, const char **library)
{
    static const char *const priorities[] = {"low", "medium", "high", NULL};
    static const char *const flags[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int32_t choice = 0;
    if (strcmp(option->key, "library") == 0) {
        *library = option->value;
    } else if (strcmp(option->key, "preference") == 0) {
        TRY(driver_read_choice(arguments, option, n->dialect->preferences, &n->preference));
    } else if (strcmp(option->key, "priority") == 0) {
        TRY(driver_read_choice(arguments, option, priorities, &choice));
        n->priority = LOW_PRIORITY + PRIORITY_STEP * choice;
    } else if (strcmp(option->key, "shared_memory") == 0) {
        TRY(driver_read_choice(arguments, option, flags, &choice));
        n->shares_memory = n->shares_memfds = choice % 2;
    } else {
        return n->driver.core->fail(
            DEPUTY_INVALID,
            "%s has no option \"%s\": it has library, preference, priority and "
            "shared_memory",
            arguments->name, option->key);
    }
    return DEPUTY_OK;
}

/* ---- Devices -------------------------------------------------------------------------------- */

static deputy_status choose_devices(neural *n, const char *names)
{
    nn_device *devices[NN_MAX_DEVICES];
    nn_device_facts all[NN_MAX_DEVICES];
    uint32_t count = 0;
    TRY(NN_CALL(n, device_count, &count));
    count = count < NN_MAX_DEVICES ? count : NN_MAX_DEVICES;
    for (uint32_t i = 0; i < count; i++) {
        const char *name = NULL;
        TRY(NN_CALL(n, device_at, i, &devices[i]));
        TRY(NN_CALL(n, device_name, devices[i], &name));
        all[i] = n->dialect->describe(n, devices[i], name);
        all[i].name = name;
    }
    TRY(driver_choose_devices(&n->driver, all, count, names, NN_MAX_DEVICES));
    for (uint32_t i = 0; i < n->driver.device_count; i++)
        n->devices[i] = devices[n->driver.used[i]];
    return DEPUTY_OK;
}

static deputy_status set_up(neural *n, const deputy_open_arguments *arguments)
{
    const char *library = NULL;
    for (uint32_t i = 0; i < arguments->option_count; i++)
        TRY(read_option(n, arguments, &arguments->options[i], &library));
    TRY(open_library(n, library));
    return choose_devices(n, arguments->argument);
}

deputy_status neural_open(const nn_dialect *dialect, const deputy_open_arguments *arguments,
                          void **out_backend)
{
    neural *n = malloc(sizeof *n);
    if (!n)
        return arguments->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    *n = (neural){.driver = {.core = arguments->core, .family = &family, .names = &dialect->names},
                  .dialect = dialect,
                  .preference = FAST_SINGLE_ANSWER,
                  .shares_memory = true,
                  .shares_memfds = !dialect->wants_dma_bufs};
    deputy_status status = set_up(n, arguments);
    if (status == DEPUTY_OK)
        *out_backend = n;
    else
        free(n);
    return status;
}
