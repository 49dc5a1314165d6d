/* Finding a LiteRT library, and making sure of it before anything is trusted to it. */
#include "litert/engine.h"
#include "litert/slice.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* The classic API loads more models, so it is preferred in a library that has both. */
static const litert_api *const apis[] = {&litert_classic_api, &litert_compiled_api};

/* Much of the ABI is declared nowhere but here, so one small model goes through all of it. */
static deputy_status test_library(litert *library)
{
    static const float addend[] = {10, 20}, input[] = {1, 2};
    static const int32_t positions[] = {0, 1, 2};
    const deputy_shape shape = {1, {2}};
    const deputy_tensor variable = {
        .name = "", .type = DEPUTY_FLOAT32, .shape = shape, .bytes = sizeof input};
    deputy_tensor tensors[] = {variable, variable, variable};
    tensors[1].data = addend;
    const deputy_node add = {.name = "",
                             .op = "ADD",
                             .domain = "",
                             .version = 1,
                             .input_count = 2,
                             .output_count = 1,
                             .inputs = positions,
                             .outputs = &positions[2]};
    const deputy_graph graph = {.format = DEPUTY_TFLITE,
                                .tensor_count = 3,
                                .node_count = 1,
                                .input_count = 1,
                                .output_count = 1,
                                .tensors = tensors,
                                .nodes = &add,
                                .inputs = positions,
                                .outputs = &positions[2]};
    float sum[2] = {0};
    deputy_call call = {.inputs = &(deputy_buffer){(void *)input, sizeof input, shape},
                        .outputs = &(deputy_buffer){sum, sizeof sum, shape}};
    void *slice = NULL;
    const litert_settings settings = {.threads = 1, .kernels = LITERT_BUILTIN};
    deputy_status status = litert_compile(library, &graph, &settings, &slice);
    if (status == DEPUTY_OK)
        status = litert_slice_run(slice, &call);
    litert_slice_release(slice);
    if (status == DEPUTY_OK && (sum[0] != 11 || sum[1] != 22))
        return litert_fail(library, DEPUTY_UNAVAILABLE, "it gave a wrong answer to a test");
    return status;
}

static deputy_status start(litert *library)
{
    for (size_t i = 0; i < sizeof apis / sizeof *apis && !library->api; i++)
        if (dlsym(library->handle, apis[i]->symbol))
            library->api = apis[i];
    if (!library->api)
        return litert_fail(library, DEPUTY_UNAVAILABLE, "it has neither of LiteRT's C APIs");
    deputy_status status = library->api->open(library);
    return status == DEPUTY_OK ? test_library(library) : status;
}

static deputy_status find_library(const deputy_core *core, const char *named, void **out)
{
    deputy_status status =
        core->open_library(named, "ai_edge_litert/libLiteRt.so", "libLiteRt.so", LITERT_FIX, out);
    if (status != DEPUTY_UNAVAILABLE || named)
        return status;
    char first_message[1024];
    snprintf(first_message, sizeof first_message, "%s", core->message());
    /* The second is the library behind the Java API, which has the C API too. */
    static const char *const classic[] = {"libtensorflowlite_c.so", "libtensorflowlite_jni.so"};
    for (size_t i = 0; i < sizeof classic / sizeof *classic; i++)
        if (core->open_library(NULL, NULL, classic[i], LITERT_FIX, out) == DEPUTY_OK)
            return DEPUTY_OK;
    return core->fail(status, "%s", first_message);
}

deputy_status litert_open(const deputy_core *core, const char *named, litert **out)
{
    *out = NULL;
    void *handle = NULL;
    deputy_status status = find_library(core, named, &handle);
    if (status != DEPUTY_OK)
        return status;
    litert *library = calloc(1, sizeof *library);
    if (!library)
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    *library = (litert){.core = core, .handle = handle};
    status = start(library);
    if (status == DEPUTY_OK) {
        *out = library;
        return DEPUTY_OK;
    }
    litert_close(library);
    if (status == DEPUTY_NO_MEMORY)
        return status;
    return core->fail(DEPUTY_UNAVAILABLE,
                      "cannot use %s: %s; Deputy needs libLiteRt.so from 2.4 on, or "
                      "libtensorflowlite_c.so from 2.14 on: " LITERT_OTHER,
                      named ? named : "LiteRT's library", core->message());
}

void litert_close(litert *library)
{
    if (library && library->state)
        library->api->close(library);
    free(library);
}

deputy_status litert_read_kernels(const deputy_core *core, const char *value, bool *out_is_builtin)
{
    *out_is_builtin = strcasecmp(value, "builtin") == 0;
    if (*out_is_builtin || strcasecmp(value, "xnnpack") == 0)
        return DEPUTY_OK;
    return core->fail(DEPUTY_INVALID, "cpu.kernels must be xnnpack or builtin, not \"%s\"", value);
}

const char *litert_version(const litert *library)
{
    return library->version;
}
