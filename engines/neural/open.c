/* The library, the options and the devices. */
#include "neural/builder.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAST_SINGLE_ANSWER 1
#define LOW_PRIORITY 90
#define PRIORITY_STEP 10

#define FUNCTION(member, name)                                                                     \
    {                                                                                              \
        name, offsetof(nn_api, member)                                                             \
    }

static const struct {
    const char *name;
    size_t offset;
} functions[] = {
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

static const char *result_name(const neural *n, int result)
{
    for (int i = 0; n->dialect->results[i]; i++)
        if (i == result)
            return n->dialect->results[i];
    return "an unknown result";
}

bool neural_is_transient(const neural *n, int result)
{
    return result != 0 && strstr(result_name(n, result), "_TRANSIENT");
}

bool neural_restores(const neural *n)
{
    return n->dialect->restore && n->preference == FAST_SINGLE_ANSWER && !n->priority;
}

deputy_status neural_check(const neural *n, int result, const char *what)
{
    if (result == 0)
        return DEPUTY_OK;
    const char *name = result_name(n, result);
    deputy_status status = strcmp(name, "OUT_OF_MEMORY") == 0 ? DEPUTY_NO_MEMORY
                           : strcmp(name, "DEAD_OBJECT") == 0 ? DEPUTY_RESET
                                                              : DEPUTY_FAILED;
    n->core->fail(status, "%s gave %s (%d) for %s", n->dialect->prefix, name, result, what);
    return status;
}

void *neural_symbol(const neural *n, const char *name)
{
    char full[128];
    snprintf(full, sizeof full, "%s%s", n->dialect->prefix, name);
    return dlsym(n->library, full);
}

deputy_status neural_require(const neural *n, const char *name, void *out_function)
{
    void *function = neural_symbol(n, name);
    memcpy(out_function, &function, sizeof function);
    if (function)
        return DEPUTY_OK;
    n->core->fail(DEPUTY_UNAVAILABLE, "%s (%s) has no %s%s; %s", n->library_name,
                  n->version[0] ? n->version : "version unknown", n->dialect->prefix, name,
                  n->dialect->fix);
    return DEPUTY_UNAVAILABLE;
}

/* The message is that of the last name, which is the usual one. */
static deputy_status open_library(neural *n, const char *named)
{
    const char *const only[] = {named, NULL};
    deputy_status status = DEPUTY_UNAVAILABLE;
    for (const char *const *name = named ? only : n->dialect->libraries; *name; name++) {
        snprintf(n->library_name, sizeof n->library_name, "%s", *name);
        status = n->core->open_library(named, NULL, *name, n->dialect->fix, &n->library);
        if (status == DEPUTY_OK)
            break;
    }
    TRY(status);
    TRY(n->dialect->identify(n));
    for (size_t i = 0; i < sizeof functions / sizeof functions[0]; i++)
        TRY(neural_require(n, functions[i].name, (char *)&n->api + functions[i].offset));
    if (n->priority)
        return neural_require(n, "Compilation_setPriority", (void *)&n->api.set_priority);
    return DEPUTY_OK;
}

/* ---- Options -------------------------------------------------------------------------------- */

static void append(char *list, size_t size, const char *separator, const char *item)
{
    size_t used = strlen(list);
    if (used + strlen(separator) + strlen(item) < size)
        snprintf(list + used, size - used, "%s%s", used ? separator : "", item);
}

static deputy_status choose(const deputy_open_arguments *arguments, const deputy_option *option,
                            const char *const *choices, int32_t *out)
{
    char list[256] = "";
    for (*out = 0; choices[*out]; ++*out) {
        if (strcasecmp(option->value, choices[*out]) == 0)
            return DEPUTY_OK;
        append(list, sizeof list, ", ", choices[*out]);
    }
    return arguments->core->fail(DEPUTY_INVALID, "%s.%s is \"%s\": use one of %s", arguments->name,
                                 option->key, option->value, list);
}

static deputy_status read_option(neural *n, const deputy_open_arguments *arguments,
                                 const deputy_option *option, const char **library)
{
    static const char *const priorities[] = {"low", "medium", "high", NULL};
    static const char *const flags[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int32_t choice = 0;
    if (strcmp(option->key, "library") == 0) {
        *library = option->value;
    } else if (strcmp(option->key, "preference") == 0) {
        TRY(choose(arguments, option, n->dialect->preferences, &n->preference));
    } else if (strcmp(option->key, "priority") == 0) {
        TRY(choose(arguments, option, priorities, &choice));
        n->priority = LOW_PRIORITY + PRIORITY_STEP * choice;
    } else if (strcmp(option->key, "shared_memory") == 0) {
        TRY(choose(arguments, option, flags, &choice));
        n->shares_memory = n->shares_memfds = choice % 2;
    } else {
        return n->core->fail(DEPUTY_INVALID,
                             "%s has no option \"%s\": it has library, preference, priority and "
                             "shared_memory",
                             arguments->name, option->key);
    }
    return DEPUTY_OK;
}

/* ---- Devices -------------------------------------------------------------------------------- */

typedef struct found_device {
    nn_device *device;
    const char *name;
    nn_device_facts facts;
} found_device;

static void add_to_listing(neural *n, const found_device *d)
{
    static const char *const kinds[] = {"cpu", "gpu", "npu"};
    char name[64], item[128];
    snprintf(name, sizeof name, "%s", d->name);
    for (char *c = name; *c; c++)
        *c = *c >= ' ' && *c <= '~' && !strchr("\"\\", *c) ? *c : '?';
    snprintf(item, sizeof item, "{\"name\": \"%s\", \"kind\": \"%s\"}", name, kinds[d->facts.kind]);
    append(n->listing, sizeof n->listing, ", ", item);
}

static void use_device(neural *n, const found_device *d)
{
    for (uint32_t i = 0; i < n->device_count; i++)
        if (n->devices[i] == d->device)
            return;
    n->devices[n->device_count++] = d->device;
    n->device_kind = d->facts.kind > n->device_kind ? d->facts.kind : n->device_kind;
    append(n->device_names, sizeof n->device_names, "+", d->name);
    if (d->facts.version)
        append(n->version, sizeof n->version, ", driver ", d->facts.version);
}

/* False if one of the names, which have "+" between them, is no device's. */
static bool use_named(neural *n, const found_device *all, uint32_t count, const char *names)
{
    for (size_t length; *names; names += length + (names[length] == '+')) {
        length = strcspn(names, "+");
        const found_device *d = all;
        while (d < all + count && (strncmp(d->name, names, length) != 0 || d->name[length]))
            d++;
        if (d == all + count)
            return false;
        use_device(n, d);
    }
    return true;
}

/* Without names, every NPU, or else every GPU. Never a CPU: that would be a fallback unseen. */
static deputy_status choose_devices(neural *n, const char *names)
{
    found_device all[NN_MAX_DEVICES];
    char present[256] = "";
    uint32_t count = 0;
    deputy_device_kind best = DEPUTY_DEVICE_GPU;
    bool one_stands_alone = false;
    TRY(NN_CALL(n, device_count, &count));
    count = count < NN_MAX_DEVICES ? count : NN_MAX_DEVICES;
    for (uint32_t i = 0; i < count; i++) {
        TRY(NN_CALL(n, device_at, i, &all[i].device));
        TRY(NN_CALL(n, device_name, all[i].device, &all[i].name));
        all[i].facts = n->dialect->describe(n, all[i].device, all[i].name);
        best = all[i].facts.kind > best ? all[i].facts.kind : best;
        one_stands_alone |= all[i].facts.stands_alone;
        add_to_listing(n, &all[i]);
        append(present, sizeof present, ", ", all[i].name);
    }
    for (uint32_t i = 0; !names[0] && i < count; i++)
        if (one_stands_alone ? all[i].facts.stands_alone : all[i].facts.kind == best)
            use_device(n, &all[i]);
    if (use_named(n, all, count, names) && n->device_count)
        return DEPUTY_OK;
    return n->core->fail(DEPUTY_UNAVAILABLE, "%s (%s) has no %s%s; its devices are: %s",
                         n->library_name, n->version, names[0] ? "device " : "NPU or GPU", names,
                         count ? present : "none");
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
    *n = (neural){.core = arguments->core,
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

void neural_close(void *backend)
{
    free(backend);
}

deputy_status neural_capabilities(void *backend, deputy_capabilities *out)
{
    const neural *n = backend;
    *out = (deputy_capabilities){
        .device_kind = n->device_kind,
        .features = DEPUTY_RUNS | DEPUTY_SAVES,
        .formats = 1U << DEPUTY_TFLITE,
        .types = 1U << DEPUTY_FLOAT32 | 1U << DEPUTY_INT8 | 1U << DEPUTY_UINT8 | 1U << DEPUTY_INT32,
        .max_rank = NN_MAX_RANK,
        .alignment = 64,
        .mode_count = 2,
        .modes = {[MODE_RELAXED] = {"", DEPUTY_PRECISION_FLOAT16, 0},
                  [MODE_FLOAT] = {"float", DEPUTY_PRECISION_FLOAT32, 0}},
    };
    snprintf(out->device, sizeof out->device, "%s", n->device_names);
    snprintf(out->version, sizeof out->version, "%s", n->version);
    snprintf(out->extension, sizeof out->extension, "{\"devices\": [%s]}", n->listing);
    return DEPUTY_OK;
}
