/* Options, patterns and the config file. */
#include "fuzz.h"

#include "options/option_table.h"

#include <string.h>

static void resolve(deputy_options *given)
{
    options *o = NULL;
    if (succeeds(options_resolve(given, "0123456789abcdef", &o)))
        HOLDS(o->backend_count < MAX_BACKENDS && o->threads >= 0 && policy_name(o->policy));
    options_release(o);
    given_destroy(given);
}

/* KEY=VALUE on each of the first lines. More would only be slower. */
void fuzz_options(fuzz_input in)
{
    deputy_options *given = NULL;
    HOLDS(succeeds(given_create(&given)));
    char *line = NULL;
    for (int count = 0; count < 10 && (line = words_next_line(&in.text)); count++) {
        const char *key = strsep(&line, "=");
        if (line && !words_equal(key, "config")) /* It would name any file at all. */
            succeeds(given_set(given, key, line, strlen(line) % 2));
    }
    resolve(given);
}

/* A name on the first line, and then a list. */
void fuzz_patterns(fuzz_input in)
{
    const char *name = strsep(&in.text, "\n");
    const deputy_node node = {.name = name, .op = name, .index = 17};
    for (int pins = 0; in.text && pins < 2; pins++) {
        pool p = {0};
        const pattern *patterns = NULL;
        uint32_t count = 0;
        succeeds(patterns_parse(&p, in.text, pins, &patterns, &count));
        for (uint32_t i = 0; i < count; i++) {
            HOLDS(patterns[i].first <= patterns[i].last && (patterns[i].target != NULL) == pins);
            pattern_matches(&patterns[i], NULL, &node);
        }
        pool_free(&p);
    }
}

void fuzz_config(fuzz_input in)
{
    deputy_options *given = NULL;
    HOLDS(succeeds(given_create(&given)));
    HOLDS(succeeds(given_set(given, "config", write_file("config", in.data, in.bytes), false)));
    HOLDS(succeeds(given_set(given, "device", "rockchip,rk3588", false)));
    HOLDS(succeeds(given_set(given, "model_name", "unet.tflite", false)));
    resolve(given);
}
