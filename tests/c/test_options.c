/* Options, patterns, backend specs and the config file. */
#include "testing.h"

#include "base/text.h"
#include "options/option_table.h"
#include "os/file.h"
#include "os/system_device.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static deputy_options *given;
static options *o;
static char folder[64], config[PATH_MAX];

static int set_up(void **state)
{
    (void)state;
    clearenv();
    text_format(folder, sizeof folder, "/tmp/deputy-options-XXXXXX");
    text_format(config, sizeof config, "%s/config.json", mkdtemp(folder));
    return given_create(&given);
}

static int tear_down(void **state)
{
    (void)state;
    options_release(o);
    o = NULL;
    given_destroy(given);
    unlink(config);
    return rmdir(folder);
}

static deputy_status set(const char *key, const char *value)
{
    return given_set(given, key, value, false);
}

static deputy_status resolve_for(const char *fingerprint)
{
    options_release(o);
    return options_resolve(given, fingerprint, &o);
}

/* Single quotes stand for double ones. */
static deputy_status resolve_with(const char *json)
{
    char text[1024];
    for (char *c = text_format(text, sizeof text, "%s", json); (c = strchr(c, '\''));)
        *c = '"';
    TRY(file_replace(config, text, strlen(text), 0600));
    TRY(set("config", config));
    return resolve_for(NULL);
}

static void defaults(void **state)
{
    (void)state;
    assert_ok(resolve_for(NULL));
    assert_true(o->policy == POLICY_FASTEST && o->planning == PLANNING_BACKGROUND);
    assert_true(o->log_level == DEPUTY_LOG_WARNING && !o->backends_named && !o->strict);
    assert_true(isnan(o->max_error) && isnan(o->mean.rgb[2]) && o->max_shapes == 8);
    assert_null(o->cache_dir);
    setenv("HOME", "/home/x", 1);
    setenv("XDG_CACHE_HOME", "relative, so not valid", 1);
    assert_ok(resolve_for(NULL));
    assert_string_equal(o->cache_dir, "/home/x/.cache/deputy");
    assert_ok(set("cache_dir", "OFF"));
    assert_ok(set("strict", "Yes"));
    assert_ok(resolve_for(NULL));
    assert_true(!o->cache_dir && o->planning == PLANNING_WAIT);
}

static void each_layer_overrides_those_before(void **state)
{
    (void)state;
    assert_ok(resolve_with("{'threads': 1}"));
    assert_int_equal(o->threads, 1);
    assert_ok(set("threads", "2"));
    assert_ok(resolve_for(NULL));
    assert_int_equal(o->threads, 2);
    setenv("DEPUTY_THREADS", "3", 1);
    setenv("DEPUTY_BACKEND_PATH", "/nowhere", 1);
    assert_ok(resolve_for(NULL));
    assert_int_equal(o->threads, 3);
    assert_ok(given_set(given, "threads", "4", true));
    assert_ok(set("threads", "5"));
    assert_ok(resolve_for(NULL));
    assert_int_equal(o->threads, 4);
    setenv("DEPUTY_POLICY", "quick", 1);
    assert_fails(resolve_for(NULL), DEPUTY_INVALID, "DEPUTY_POLICY: option policy");
}

static void wrong_values_are_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"polcy", "cpu", "did you mean \"policy\""},
        {"num_threads", "1", "did you mean \"threads\""},
        {"max_latency", "1", "did you mean \"max_latency_ms\""},
        {"policy", "fastets", "did you mean fastest"},
        {"strict", "maybe", "true|false"},
        {"threads", "1.5", "whole number"},
        {"threads", "-1", "from 0 to 1024"},
        {"max_error", "0,5", "not a number"},
        {"max_error", "nan", "not a number"},
        {"max_latency_ms", "0", "above 0"},
        {"mean", "127,5", "three for R,G,B"},
        {"report", "plan.txt", ".json or .html"},
        {"pin", "op:ADD", "names no target"},
        {"pin", "ADD=cpu", "not a pattern"},
        {"exclude_ops", "index:9-3", "index:17-23"},
        {"backends", "sim,sim:rk3588", "two backends are named"},
        {"backends", "host=sim", "is taken"},
        {"backends", "/lib/x.so", "[NAME=]KIND[:ARGUMENT]"},
        {"backends", "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p", "at most 15"},
        {".key", "1", "NAME.KEY"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(set(cases[i][0], cases[i][1]), DEPUTY_INVALID, cases[i][2]);
}

static void backends_get_their_own_options(void **state)
{
    (void)state;
    assert_ok(set("backends", " cpu, my-vx=delegate:/a=b\\,c:d.so , sim,"));
    assert_ok(set("my-vx.Zeta", "1"));
    assert_ok(set("sim.alpha", "2"));
    setenv("DEPUTY_MY_VX__ZETA", "3", 1);
    setenv("DEPUTY_MY_VX__EP__BETA", "4", 1);
    assert_ok(resolve_for(NULL));
    const backend_spec *vx = &o->backends[0];
    assert_int_equal(o->backend_count, 2);
    assert_string_equal(vx->kind, "delegate");
    assert_string_equal(vx->argument, "/a=b,c:d.so");
    assert_int_equal(vx->option_count, 2);
    assert_string_equal(vx->options[0].key, "Zeta");
    assert_string_equal(vx->options[0].value, "3");
    assert_string_equal(vx->options[1].key, "ep.beta");
    assert_string_equal(o->backends[1].name, "sim");
    assert_int_equal(o->backends[1].option_count, 1);

    setenv("DEPUTY_BACKENDS", "cpu", 1);
    assert_ok(resolve_for(NULL));
    assert_true(o->backends_named && o->backend_count == 0);
    assert_ok(set("smi.alpha", "2"));
    assert_fails(resolve_for(NULL), DEPUTY_INVALID, "did you mean \"sim.alpha\"");
}

static void patterns_match_ops_names_and_indexes(void **state)
{
    (void)state;
    const deputy_tensor tensor = {.name = "out[0]"};
    const deputy_graph view = {.tensors = &tensor};
    const deputy_node node = {.name = "decoder/a=b,c",
                              .op = "CONV_2D",
                              .index = 17,
                              .output_count = 2,
                              .outputs = (const int32_t[]){DEPUTY_NO_TENSOR, 0}};
    assert_ok(set("pin", "op:conv_2d=x, op:CONV*=x, name:decoder/*=x, name:out[0]=x, index:17=x,"
                         "name:*a=b\\,c=x, index:3-17=x"));
    assert_ok(set("exclude_ops", "op:CONV, name:decoder, index:18-99, index:16"));
    assert_ok(resolve_for(NULL));
    assert_true(o->pin_count == 7 && o->excluded_count == 4);
    for (uint32_t i = 0; i < o->pin_count; i++) {
        assert_true(pattern_matches(&o->pins[i], &view, &node));
        assert_string_equal(o->pins[i].target, "x");
    }
    for (uint32_t i = 0; i < o->excluded_count; i++)
        assert_false(pattern_matches(&o->excluded[i], &view, &node));
}

static void sections_are_chosen_by_device_and_model(void **state)
{
    (void)state;
    assert_ok(resolve_with("{'version': 1, 'threads': 1, 'sections': ["
                           "{'when': {'device': ['sm86*', 'rk3588']}, 'threads': 2},"
                           "{'when': {'device': 'rk3588', 'model': 'unet'}, 'threads': 3},"
                           "{'when': {'model': '0123abcd'}, 'threads': 4}]}"));
    assert_int_equal(o->threads, 1);
    assert_ok(set("model_name", "unet.tflite"));
    assert_ok(set("device", "SM8650"));
    assert_ok(resolve_for("ffffffffffff"));
    assert_int_equal(o->threads, 2);
    assert_ok(set("device", "radxa,rock-5b, rockchip,rk3588"));
    assert_ok(resolve_for(NULL));
    assert_int_equal(o->threads, 3);
    assert_ok(resolve_for("0123abcd4567"));
    assert_int_equal(o->threads, 4);
}

static void the_device_is_this_machine_by_default(void **state)
{
    (void)state;
    char names[DEVICE_NAMES_SIZE], json[256];
    const char *last = strrchr(system_device_names(names), ' ');
    assert_ok(resolve_with(text_format(json, sizeof json,
                                       "{'sections': [{'when': {'device': '%s'}, 'threads': 2}]}",
                                       last ? last + 1 : names)));
    assert_int_equal(o->threads, 2);
}

static void paths_are_relative_to_the_config_file(void **state)
{
    (void)state;
    char path[PATH_MAX];
    assert_ok(resolve_with("\xef\xbb\xbf{'bundle': 'a.bundle',\r\n\r\n'litert_library': 'lib.so',"
                           "'backends': ['a=sim:config.json', 'b=sim:rk3588', 'c=x:./no,t'],"
                           "'a.gain': 0.1, 'a.on': true, 'mean': [1, 2, 3], 'cache_dir': 'off'}"));
    assert_string_equal(o->bundle, text_format(path, sizeof path, "%s/a.bundle", folder));
    assert_string_equal(o->litert_library, "lib.so");
    assert_string_equal(o->backends[0].argument, config);
    assert_string_equal(o->backends[1].argument, "rk3588");
    assert_string_equal(o->backends[2].argument,
                        text_format(path, sizeof path, "%s/./no,t", folder));
    assert_string_equal(o->backends[0].options[0].value, "0.1");
    assert_string_equal(o->backends[0].options[1].value, "true");
    assert_true(!o->cache_dir && o->mean.rgb[2] == 3);
}

static void faults_in_the_config_file_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "not valid JSON"},
        {"{'policy': 'cpu',\n}", "line 2"},
        {"{'policy': 'cpu', 'policy': 'energy'}", "duplicate"},
        {"[]", "one JSON object"},
        {"{'version': 2}", "only \"version\": 1"},
        {"{'threads': {}}", "option threads"},
        {"{'section': []}", "\"sections\""},
        {"{'sections': [{'policy': 'cpu'}]}", "section 1: it needs \"when\""},
        {"{'sections': [{'when': {'chip': 'x'}}]}", "not \"chip\""},
        {"{'sections': [{'when': {'device': 'other'}, 'polcy': 'cpu'}]}", "\"policy\""},
        {"{'config': 'other.json'}", "cannot set"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(resolve_with(cases[i][0]), DEPUTY_INVALID, cases[i][1]);
    unlink(config);
    assert_fails(resolve_for(NULL), DEPUTY_INVALID, "does not exist");
}

static void the_manual_lists_the_table(void **state)
{
    (void)state;
    char *text = NULL, wanted[512];
    assert_ok(file_read_text(SOURCE_FOLDER "/docs/options.md", 1 << 20, &text));
    char *rest = strstr(text, "| Option |");
    assert_non_null(rest);
    size_t listed = 0;
    for (char *line; (line = words_next_line(&rest)) && line[0] != '#';) {
        char key[64];
        /* A key with a dot is a backend's own. */
        if (strncmp(line, "| `", 3) != 0 || line[3 + strcspn(line + 3, ".`")] == '.')
            continue;
        const option_row *row = option_find(
            text_format(key, sizeof key, "%.*s", (int)strcspn(line + 3, "`"), line + 3));
        if (!row)
            fail_msg("docs/options.md lists %s, which is not an option", key);
        if (row->initial &&
            !strstr(line, text_format(wanted, sizeof wanted, "| `%s` |", row->initial)))
            fail_msg("docs/options.md does not give %s the default %s", key, row->initial);
        listed++;
    }
    free(text);
    if (listed != option_row_count)
        fail_msg("docs/options.md lists %zu of the %zu options", listed, option_row_count);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(defaults),
        TEST(each_layer_overrides_those_before),
        TEST(wrong_values_are_named),
        TEST(backends_get_their_own_options),
        TEST(patterns_match_ops_names_and_indexes),
        TEST(sections_are_chosen_by_device_and_model),
        TEST(the_device_is_this_machine_by_default),
        TEST(paths_are_relative_to_the_config_file),
        TEST(faults_in_the_config_file_are_named),
        TEST(the_manual_lists_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
