#include "fuzz.h"

#include "base/hash.h"
#include "journal/log.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

/* libFuzzer's interface, which has no C header. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);

static const struct target {
    const char *name;
    fuzz_target *run;
} targets[] = {
    {"options", fuzz_options},
    {"patterns", fuzz_patterns},
    {"config", fuzz_config},
    {"npy", fuzz_input_file},
    {"npz", fuzz_input_file},
    {"wav", fuzz_input_file},
    {"pnm", fuzz_input_file},
    {"exif", fuzz_exif},
    {"image", fuzz_image},
    {"model_file", fuzz_model_file},
    {"labels", fuzz_labels},
    {"truth", fuzz_truth},
    {"cache_entry", fuzz_cache_entry},
    {"bundle", fuzz_bundle},
    {"findings", fuzz_findings},
    {"plan", fuzz_plan},
    {"report", fuzz_report},
    {"worker_reply", fuzz_worker_reply},
    {"program_reply", fuzz_program_reply},
    {"server_reply", fuzz_server_reply},
    {"profile", fuzz_profile},
};

static fuzz_target *chosen;

bool succeeds(deputy_status status)
{
    HOLDS(status == DEPUTY_OK || status_message()[0]);
    status_clear_message();
    return status == DEPUTY_OK;
}

const char *write_file(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "we");
    HOLDS(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
    return path;
}

/* With no FUZZ_TARGET, it lists them. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *name = getenv("FUZZ_TARGET");
    log_set_level(DEPUTY_LOG_OFF);
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (!name)
            puts(targets[i].name);
        else if (strcmp(name, targets[i].name) == 0)
            chosen = targets[i].run;
    }
    if (!chosen)
        exit(name != NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = calloc(bytes + 1, 1);
    HOLDS(text);
    chosen((fuzz_input){data, bytes, memcpy(text, data, bytes)});
    free(text);
    return 0;
}

/* ---- Changing bytes seldom leaves JSON valid, so half of its mutations change a value. ---- */

static json_t *odd_value(uint64_t *state)
{
    static const char *const texts[] = {
        "null",
        "true",
        "0",
        "-1",
        "1",
        "2147483648",
        "1e308",
        "-1e308",
        "1e-320",
        "\"\"",
        "[]",
        "{}",
        "9223372036854775807",
        "[null]",
        "[[]]",
        "[{}, {}]",
        "[-1, 1e30]",
        "\"cpu\"",
        "0.5",
        "\"\\u001b[2J%n</script>\"",
    };
    return json_loads(texts[random_next(state) % COUNT_OF(texts)], JSON_DECODE_ANY, NULL);
}

static void change_a_value(json_t *parent, uint64_t *state)
{
    for (size_t size; (size = json_array_size(parent) + json_object_size(parent)) > 0;) {
        size_t index = random_next(state) % size;
        void *member = json_object_iter(parent);
        for (size_t i = 0; member && i < index; i++)
            member = json_object_iter_next(parent, member);
        json_t *child = member ? json_object_iter_value(member) : json_array_get(parent, index);
        if (json_array_size(child) + json_object_size(child) > 0 && random_next(state) % 8) {
            parent = child;
        } else {
            member ? json_object_iter_set_new(parent, member, odd_value(state))
                   : json_array_set_new(parent, index, odd_value(state));
            return;
        }
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed)
{
    json_t *root = seed % 2 ? json_loadb((const char *)data, bytes, 0, NULL) : NULL;
    if (!root)
        return LLVMFuzzerMutate(data, bytes, room);
    uint64_t state = seed;
    change_a_value(root, &state);
    bytes = json_dumpb(root, (char *)data, room, JSON_COMPACT);
    json_decref(root);
    return bytes < room ? bytes : room;
}
