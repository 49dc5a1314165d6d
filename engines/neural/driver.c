#include "neural/builder.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The message is that of the last name, which is the usual one. */
deputy_status driver_open_library(nn_driver *d, const char *named)
{
    const char *const only[] = {named, NULL};
    deputy_status status = DEPUTY_UNAVAILABLE;
    for (const char *const *name = named ? only : d->names->libraries; *name && status != DEPUTY_OK;
         name++) {
        snprintf(d->library_name, sizeof d->library_name, "%s", *name);
        status = d->core->open_library(named, NULL, *name, d->names->fix, &d->library);
    }
    return status;
}

void *driver_symbol(const nn_driver *d, const char *name)
{
    char full[128];
    snprintf(full, sizeof full, "%s%s", d->names->prefix, name);
    return dlsym(d->library, full);
}

deputy_status driver_require(const nn_driver *d, const char *name, void *out_function)
{
    void *function = driver_symbol(d, name);
    memcpy(out_function, &function, sizeof function);
    if (function)
        return DEPUTY_OK;
    d->core->fail(DEPUTY_UNAVAILABLE, "%s (%s) has no %s%s; %s", d->library_name,
                  d->version[0] ? d->version : "version unknown", d->names->prefix, name,
                  d->names->fix);
    return DEPUTY_UNAVAILABLE;
}

deputy_status driver_require_all(const nn_driver *d, const nn_function *functions, size_t count,
                                 void *out_table)
{
    for (size_t i = 0; i < count; i++)
        TRY(driver_require(d, functions[i].name, (char *)out_table + functions[i].offset));
    return DEPUTY_OK;
}

const char *driver_result_name(const nn_driver *d, int result)
{
    for (int i = 0; d->names->results[i]; i++)
        if (i == result)
            return d->names->results[i];
    return "an unknown result";
}

deputy_status driver_check(const nn_driver *d, int result, const char *what)
{
    if (result == 0)
        return DEPUTY_OK;
    const char *name = driver_result_name(d, result);
    deputy_status status = strcmp(name, d->names->no_memory) == 0 ? DEPUTY_NO_MEMORY
                           : strcmp(name, d->names->reset) == 0   ? DEPUTY_RESET
                                                                  : DEPUTY_FAILED;
    d->core->fail(status, "%s gave %s (%d) for %s", d->names->prefix, name, result, what);
    return status;
}

static void append(char *list, size_t size, const char *separator, const char *item)
{
    size_t used = strlen(list);
    if (used + strlen(separator) + strlen(item) < size)
        snprintf(list + used, size - used, "%s%s", used ? separator : "", item);
}

deputy_status driver_read_choice(const deputy_open_arguments *arguments,
                                 const deputy_option *option, const char *const *choices,
                                 int32_t *out)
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

/* ---- Devices -------------------------------------------------------------------------------- */

static void add_to_listing(nn_driver *d, const nn_device_facts *device)
{
    static const char *const kinds[] = {"cpu", "gpu", "npu"};
    char name[64], item[128];
    snprintf(name, sizeof name, "%s", device->name);
    for (char *c = name; *c; c++)
        *c = *c >= ' ' && *c <= '~' && !strchr("\"\\", *c) ? *c : '?';
    snprintf(item, sizeof item, "{\"name\": \"%s\", \"kind\": \"%s\"}", name, kinds[device->kind]);
    append(d->listing, sizeof d->listing, ", ", item);
}

static void use_device(nn_driver *d, const nn_device_facts *all, uint32_t at)
{
    for (uint32_t i = 0; i < d->device_count; i++)
        if (d->used[i] == at)
            return;
    d->used[d->device_count++] = at;
    d->device_kind = all[at].kind > d->device_kind ? all[at].kind : d->device_kind;
    append(d->device_names, sizeof d->device_names, "+", all[at].name);
    if (all[at].version)
        append(d->version, sizeof d->version, ", driver ", all[at].version);
}

/* False if one of the names is no device's. */
static bool use_named(nn_driver *d, const nn_device_facts *all, uint32_t count, const char *names)
{
    for (size_t length; *names; names += length + (names[length] == '+')) {
        length = strcspn(names, "+");
        uint32_t at = 0;
        while (at < count && (strncmp(all[at].name, names, length) != 0 || all[at].name[length]))
            at++;
        if (at == count)
            return false;
        use_device(d, all, at);
    }
    return true;
}

deputy_status driver_choose_devices(nn_driver *d, const nn_device_facts *all, uint32_t count,
                                    const char *names, uint32_t most)
{
    char present[256] = "";
    deputy_device_kind best = DEPUTY_DEVICE_GPU;
    bool one_stands_alone = false;
    for (const nn_device_facts *device = all; device < all + count; device++) {
        best = device->kind > best && !device->is_unfit ? device->kind : best;
        one_stands_alone |= device->stands_alone;
        add_to_listing(d, device);
        append(present, sizeof present, ", ", device->name);
    }
    for (uint32_t i = 0; !names[0] && i < count && d->device_count < most; i++)
        if (one_stands_alone ? all[i].stands_alone : all[i].kind == best && !all[i].is_unfit)
            use_device(d, all, i);
    if (use_named(d, all, count, names) && d->device_count)
        return DEPUTY_OK;
    return d->core->fail(DEPUTY_UNAVAILABLE, "%s (%s) has no %s%s; its devices are: %s",
                         d->library_name, d->version, names[0] ? "device " : "NPU or GPU", names,
                         count ? present : "none");
}

void driver_close(void *backend)
{
    free(backend);
}

deputy_status driver_capabilities(void *backend, deputy_capabilities *out)
{
    const nn_driver *d = backend;
    *out = (deputy_capabilities){
        .device_kind = d->device_kind,
        .features = DEPUTY_RUNS | DEPUTY_SAVES,
        .formats = 1U << DEPUTY_TFLITE,
        .types = 1U << DEPUTY_FLOAT32 | 1U << DEPUTY_INT8 | 1U << DEPUTY_UINT8 | 1U << DEPUTY_INT32,
        .max_rank = d->family->max_rank,
        .alignment = 64,
        .mode_count = 2,
        .modes = {[MODE_RELAXED] = {"", DEPUTY_PRECISION_FLOAT16, 0},
                  [MODE_FLOAT] = {"float", DEPUTY_PRECISION_FLOAT32, 0}},
    };
    snprintf(out->device, sizeof out->device, "%s", d->device_names);
    snprintf(out->version, sizeof out->version, "%s", d->version);
    snprintf(out->extension, sizeof out->extension, "{\"devices\": [%s]}", d->listing);
    return DEPUTY_OK;
}
