/* Whatever has a driver for Android's Neural Networks API. */
#include "neural/neural.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define TOKEN_FILE "token"
#define TOKEN_BYTES 32

enum { TYPE_CPU = 2, TYPE_GPU = 3 };

static deputy_status identify(neural *n)
{
    int64_t (*get_level)(void) = NULL;
    *(void **)&get_level = neural_symbol(n, "_getRuntimeFeatureLevel");
    if (get_level)
        snprintf(n->version, sizeof n->version, "NNAPI feature level %lld", (long long)get_level());
    else
        snprintf(n->version, sizeof n->version, "NNAPI of Android 11 or earlier");
    return DEPUTY_OK;
}

static nn_device_facts describe(const neural *n, const nn_device *device, const char *name)
{
    (void)name;
    int (*get_type)(const nn_device *, int32_t *) = NULL;
    int (*get_version)(const nn_device *, const char **) = NULL;
    *(void **)&get_type = neural_symbol(n, "Device_getType");
    *(void **)&get_version = neural_symbol(n, "Device_getVersion");
    int32_t type = TYPE_CPU;
    nn_device_facts facts = {0};
    if (get_type && get_type(device, &type) == 0 && type != TYPE_CPU)
        facts.kind = type == TYPE_GPU ? DEPUTY_DEVICE_GPU : DEPUTY_DEVICE_NPU;
    if (get_version && get_version(device, &facts.version) != 0)
        facts.version = NULL;
    return facts;
}

/* A driver remembers tokens, and a repeated one gives another model's answers. So each compilation
 * draws its own, which is saved with the driver's files. */
static deputy_status find_token(const nn_network *w, uint8_t token[TOKEN_BYTES])
{
    void *saved = NULL;
    size_t bytes = 0;
    bool is_saved =
        neural_read_file(w, TOKEN_FILE, &saved, &bytes) == DEPUTY_OK && bytes == TOKEN_BYTES;
    if (is_saved)
        memcpy(token, saved, TOKEN_BYTES);
    free(saved);
    if (is_saved)
        return DEPUTY_OK;
    if (getentropy(token, TOKEN_BYTES) != 0)
        return w->neural->core->fail(DEPUTY_FAILED, "the system gave no random bytes");
    return neural_write_file(w, TOKEN_FILE, token, TOKEN_BYTES);
}

static deputy_status prepare(nn_network *w)
{
    int (*set_caching)(nn_compilation *, const char *, const uint8_t *) = NULL;
    uint8_t token[TOKEN_BYTES];
    TRY(neural_require(w->neural, "Compilation_setCaching", (void *)&set_caching));
    TRY(find_token(w, token));
    return neural_check(w->neural, set_caching(w->compilation, w->folder, token), "its cache");
}

static const nn_dialect dialect = {
    .prefix = "ANeuralNetworks",
    .libraries = (const char *const[]){"libneuralnetworks.so", NULL},
    .results = (const char *const[]){"NO_ERROR", "OUT_OF_MEMORY", "INCOMPLETE", "UNEXPECTED_NULL",
                                     "BAD_DATA", "OP_FAILED", "BAD_STATE", "UNMAPPABLE",
                                     NN_LATER_RESULTS, NULL},
    .preferences = (const char *const[]){NN_PREFERENCES, NULL},
    .fix = "it needs the NNAPI of Android 10 or later, or a vendor's named in nnapi.library",
    .identify = identify,
    .describe = describe,
    .prepare = prepare,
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
