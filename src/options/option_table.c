#include "options/option_table.h"

#include "os/platform.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_VALUE_BYTES (1 << 20)
#define FIELD(name) .key = #name, .offset = offsetof(options, name)
#define LIVE .effect = IS_LIVE
#define AIM .effect = IS_AIM
#define MODEST .allows_aside = true
#define POSITIVE .least = DBL_MIN, .most = 1e9

/* clang-format off */
const option_row option_rows[] = {
    {FIELD(backends), OPTION_BACKENDS, "LIST", MODEST,
     .help = "Backends to use, each [NAME=]KIND[:ARGUMENT]. By default, every real device"},
    {FIELD(policy), OPTION_CHOICE, "fastest|energy|coverage|cpu", AIM,
     .help = "What a plan aims for", .initial = "fastest"},
    {FIELD(planning), OPTION_CHOICE, "background|wait|off", MODEST,
     .help = "Tune beside the calls, before the first answer, or never"},
    {FIELD(step_aside), OPTION_SWITCH, MODEST,
     .help = "Leave the whole model to the host where nothing is faster", .initial = "true"},
    {FIELD(rewrites), OPTION_SWITCH, AIM, MODEST,
     .help = "Give each engine the form of the model that suits it", .initial = "on"},
    {FIELD(quantize), OPTION_CHOICE, "off|int8", AIM, .keying = KEYS_FINDINGS,
     .help = "Let float layers run in int8, calibrated on real inputs", .initial = "off"},
    {FIELD(threads), OPTION_INTEGER, "N", .most = 1024,
     .help = "Threads for each CPU engine. By default, as many as the host uses"},
    {"pin", 0, OPTION_PINS, "PATTERN=TARGET,...", AIM,
     .help = "Put nodes on a target. A pattern is op:OP, name:GLOB, index:N or index:N-M"},
    {"exclude_ops", 0, OPTION_PATTERNS, "PATTERN,...", MODEST,
     .help = "Leave these nodes to the host"},
    {FIELD(strict), OPTION_SWITCH,
     .help = "A named backend that cannot be used, or a missed limit, is an error"},

    {FIELD(max_error), OPTION_NUMBER, "RATIO", .most = 1e9, AIM, .keying = KEYS_FINDINGS,
     .help = "Largest relative L2 error of an output. By default, set by the noise floor"},
    {FIELD(min_cosine), OPTION_NUMBER, "COSINE", .least = -1, .most = 1, AIM, .keying = KEYS_FINDINGS,
     .help = "Smallest cosine similarity of an output to the standby's"},
    {FIELD(min_top1_agreement), OPTION_NUMBER, "SHARE", .most = 1, AIM, .keying = KEYS_FINDINGS,
     .help = "Smallest share of samples whose top class is the standby's"},
    {FIELD(max_accuracy_drop), OPTION_NUMBER, "SHARE", .most = 1, AIM, .keying = KEYS_FINDINGS,
     .help = "The most that top-1 accuracy or mIoU on the samples may fall: 0.01 is one point"},
    {FIELD(max_latency_ms), OPTION_NUMBER, "MS", POSITIVE, AIM, .keying = KEYS_PLAN,
     .help = "Longest time for one call"},
    {FIELD(max_power_mw), OPTION_NUMBER, "MW", POSITIVE, AIM, .keying = KEYS_PLAN,
     .help = "Most power during a call"},
    {FIELD(max_memory_mb), OPTION_NUMBER, "MB", POSITIVE, AIM, .keying = KEYS_PLAN,
     .help = "Most memory for the session and its workers, even while tuning"},

    {FIELD(samples), OPTION_PATH, "DIR", LIVE, MODEST,
     .help = "Real inputs to tune on: a file, or a subfolder, for each sample"},
    {FIELD(truth), OPTION_PATH, "FILE-OR-DIR", LIVE, MODEST,
     .help = "A table of the samples' names and class numbers, or a folder of masks"},
    {FIELD(truth_offset), OPTION_INTEGER, "N", .least = -1000, .most = 1000, LIVE, MODEST,
     .help = "Add this to the truth's class numbers"},
    {FIELD(mean), OPTION_CHANNELS, "N[,N,N]", .least = -1e9, .most = 1e9, LIVE, MODEST,
     .help = "A pixel, from 0 to 255, becomes (pixel - mean) / std. One number, or R,G,B"},
    {FIELD(std), OPTION_CHANNELS, "N[,N,N]", POSITIVE, LIVE, MODEST,
     .help = "The divisor that goes with mean"},
    {FIELD(tune_seconds), OPTION_NUMBER, "SECONDS", POSITIVE, LIVE, MODEST,
     .help = "Time for tuning one region and shape. By default, chosen from the model"},
    {FIELD(retune), OPTION_SWITCH,
     .help = "Tune again, whatever is stored"},
    {FIELD(estimates), OPTION_SWITCH,
     .help = "Plan with backends that only estimate; cpu then answers"},
    {FIELD(layer_errors), OPTION_SWITCH, LIVE,
     .help = "Measure every group's own and inherited error, for the report"},
    {FIELD(max_shapes), OPTION_INTEGER, "N", .least = 1, .most = 1024, MODEST,
     .help = "Plans kept for each region: so many for ranges of input shapes, and as many for single sets", .initial = "8"},

    {FIELD(isolation), OPTION_CHOICE, "process|none", .keying = KEYS_FINDINGS, MODEST,
     .help = "Whether vendors' code runs in a worker process", .initial = "process"},
    {FIELD(run_timeout_ms), OPTION_NUMBER, "MS", POSITIVE, LIVE, MODEST,
     .help = "Deadline for one run of a slice in a worker"},
    {FIELD(compile_timeout_ms), OPTION_NUMBER, "MS", POSITIVE, LIVE, MODEST,
     .help = "Deadline for one compilation in a worker"},
    {FIELD(spot_check_share), OPTION_NUMBER, "SHARE", .most = 1, LIVE, MODEST,
     .help = "Share of the calls' time for spot checks; 1 checks every call", .initial = "0.02"},

    {FIELD(max_temperature_c), OPTION_NUMBER, "CELSIUS", .least = -100, .most = 250, LIVE,
     .help = "Above this, work moves away from the hot device"},
    {FIELD(thermal_zones), OPTION_TEXT, "NAME=ZONE,...", LIVE,
     .help = "The zones that a backend follows. By default all, and for cpu none"},
    {FIELD(max_thermal_headroom), OPTION_NUMBER, "RATIO", .most = 10, LIVE, MODEST,
     .help = "At this heat, where 1 is severe throttling, plans aim for the least energy",
     .initial = "0.95"},
    {FIELD(low_battery_percent), OPTION_NUMBER, "PERCENT", .most = 100, LIVE, MODEST,
     .help = "At this level, unless charging, plans aim for the least energy", .initial = "15"},
    {FIELD(power_sensor), OPTION_TEXT, "NAME",
     .help = "The powercap zone or hwmon chip that gives power, if Deputy finds none"},
    {FIELD(sysfs_root), OPTION_PATH, "DIR",
     .help = "Where the sensors and the cgroups are", .initial = "/sys"},

    {FIELD(candidate), OPTION_TEXT, "KEY=VALUE;...", LIVE,
     .help = "Options for a share of devices to try, and to take back if they break limits"},
    {FIELD(rollout_percent), OPTION_NUMBER, "PERCENT", .most = 100, LIVE,
     .help = "The share of devices that try the candidate", .initial = "100"},
    {FIELD(device_id), OPTION_TEXT, "TEXT", LIVE, MODEST,
     .help = "Decides whether this device is among them. By default, the machine's id"},
    {FIELD(shadow_share), OPTION_NUMBER, "SHARE", .most = 1, LIVE,
     .help = "Above 0, the candidate runs for this share of time and serves no answer",
     .initial = "0"},

    {FIELD(cache_dir), OPTION_PATH, "DIR", MODEST,
     .help = "Where plans are stored, or off. By default, deputy in the user's cache folder"},
    {FIELD(cache_mb), OPTION_NUMBER, "MB", POSITIVE, MODEST,
     .help = "The most that the cache may hold", .initial = "1024"},
    {FIELD(bundle), OPTION_PATH, "FILE",
     .help = "Plans and compiled slices made beforehand by deputy plan --save"},

    {FIELD(report), OPTION_PATH, "FILE", LIVE, MODEST,
     .help = "Write the report to a .json or .html file; %p is the process, %n the session"},
    {FIELD(trace), OPTION_PATH, "FILE",
     .help = "Write a timeline for Perfetto"},
    {FIELD(metrics), OPTION_PATH, "FILE",
     .help = "Write metrics in Prometheus's text format"},
    {FIELD(log_level), OPTION_CHOICE, "off|error|warning|info|debug", LIVE, MODEST,
     .help = "What is logged to stderr", .initial = "warning"},

    {FIELD(signature), OPTION_TEXT, "NAME", MODEST,
     .help = "The TFLite signature that the command line or deputy.h runs"},
    {FIELD(in_flight), OPTION_INTEGER, "N", .least = 1, .most = MAX_IN_FLIGHT, MODEST,
     .help = "Runs of one model that deputy.h lets overlap", .initial = "2"},
    {FIELD(remote), OPTION_TEXT, "URL",
     .help = "The same model on an inference server: https://HOST/v2/models/NAME"},
    {FIELD(remote_when), OPTION_CHOICE, "failure|faster|always", LIVE,
     .help = "When the server answers instead of this device", .initial = "failure"},
    {FIELD(remote_timeout_ms), OPTION_NUMBER, "MS", POSITIVE,
     .help = "Deadline for one request to the server", .initial = "1000"},
    {FIELD(remote_token_file), OPTION_PATH, "FILE",
     .help = "A file that holds the server's bearer token"},
    {FIELD(remote_ca_file), OPTION_PATH, "FILE",
     .help = "The certificates to trust for the server, instead of the system's"},

    {FIELD(config), OPTION_PATH, "FILE",
     .help = "A JSON file of options, with sections by device and by model"},
    {FIELD(device), OPTION_TEXT, "NAME", MODEST,
     .help = "Chooses sections of the config file. By default, the board's and chip's names"},
    {FIELD(model_name), OPTION_TEXT, "NAME", MODEST,
     .help = "Names the model in the report, and chooses sections of the config file"},
    {FIELD(litert_library), OPTION_LIBRARY, "FILE", MODEST,
     .help = "The LiteRT library to use"},
    {FIELD(onnxruntime_library), OPTION_LIBRARY, "FILE", MODEST,
     .help = "The ONNX Runtime library to use"},
};
/* clang-format on */

const size_t option_row_count = COUNT_OF(option_rows);

_Static_assert(sizeof(policy) == sizeof(int), "a choice is stored as an int");

const option_row *option_find(const char *key)
{
    for (size_t i = 0; i < option_row_count; i++)
        if (words_equal(key, option_rows[i].key))
            return &option_rows[i];
    return NULL;
}

nearest option_nearest(const char *key)
{
    nearest found = {0};
    for (size_t i = 0; i < option_row_count; i++)
        nearest_offer(&found, key, option_rows[i].key);
    return found;
}

hash option_hash(const option_row *row, const options *o)
{
    const void *field = (const char *)o + row->offset;
    hash h = HASH_START;
    switch (row->kind) {
    case OPTION_SWITCH:
        return hash_int(h, *(const bool *)field);
    case OPTION_CHOICE:
    case OPTION_INTEGER:
        return hash_int(h, *(const int *)field);
    case OPTION_NUMBER:
        return hash_real(h, *(const double *)field);
    case OPTION_CHANNELS:
        return hash_bytes(h, field, sizeof(per_channel));
    case OPTION_BACKENDS:
        for (uint32_t i = 0; i < o->backend_count; i++)
            h = hash_text(hash_text(hash_text(h, o->backends[i].name), o->backends[i].kind),
                          o->backends[i].argument);
        for (uint32_t i = 0; i < o->backend_option_count; i++)
            h = hash_text(hash_text(h, o->backend_options[i].key), o->backend_options[i].value);
        return h;
    case OPTION_PINS:
        for (uint32_t i = 0; i < o->pin_count; i++)
            h = hash_text(hash_text(h, o->pins[i].text), o->pins[i].target);
        return h;
    case OPTION_PATTERNS:
        for (uint32_t i = 0; i < o->excluded_count; i++)
            h = hash_text(h, o->excluded[i].text);
        return h;
    default:
        return hash_text(h, *(const char *const *)field);
    }
}

const char *policy_name(policy p)
{
    static const char *const names[] = {"fastest", "energy", "coverage", "cpu"};
    return names[p];
}

static deputy_status parse_switch(pool *p, const char *value, bool *out)
{
    int choice = 0;
    TRY(words_choose(p, "true|false|1|0|yes|no|on|off", value, &choice));
    *out = choice % 2 == 0;
    return DEPUTY_OK;
}

static deputy_status parse_number(const option_row *row, const char *value, double *out)
{
    bool whole = row->kind == OPTION_INTEGER;
    if (!words_number(value, out) || (whole && *out != floor(*out)))
        return fail(DEPUTY_INVALID, "\"%.80s\" is not a %s", value,
                    whole ? "whole number" : "number, such as 2 or 0.5");
    if (*out <= 0 && row->least == DBL_MIN)
        return fail(DEPUTY_INVALID, "%.80s is out of range; it must be above 0", value);
    if (*out < row->least || *out > row->most)
        return fail(DEPUTY_INVALID, "%.80s is out of range; it must be from %.0f to %.0f", value,
                    row->least, row->most);
    return DEPUTY_OK;
}

static deputy_status parse_channels(pool *p, const option_row *row, const char *value,
                                    per_channel *out)
{
    uint32_t count = 0;
    char **items = words_split(p, value, &count);
    if (!items)
        return fail_memory();
    if (count != 1 && count != COUNT_OF(out->rgb))
        return fail(DEPUTY_INVALID,
                    "\"%.80s\" is not one number, such as 127.5, or three for R,G,B", value);
    for (size_t i = 0; i < COUNT_OF(out->rgb); i++)
        TRY(parse_number(row, items[i % count], &out->rgb[i]));
    return DEPUTY_OK;
}

static bool ends_with(const char *text, const char *suffix)
{
    const char *dot = strrchr(text, '.');
    return dot && words_equal(dot, suffix);
}

static deputy_status parse_path(pool *p, const option_row *row, const char *value, const char **out)
{
    if (row->offset == offsetof(options, report) && !ends_with(value, ".json") &&
        !ends_with(value, ".html"))
        return fail(DEPUTY_INVALID, "\"%.200s\" must end in .json or .html", value);
    char folder[PATH_MAX];
    const char *home = platform_getenv("HOME");
    if (strncmp(value, "~/", 2) == 0 && home)
        *out = pool_format(p, "%s%s", home, value + 1);
    else if (!option_path_is_relative(row, value) || !getcwd(folder, sizeof folder))
        *out = pool_text(p, value);
    else
        *out = pool_format(p, "%s/%s", folder, value);
    if (*out && strlen(*out) >= PATH_MAX)
        return fail(DEPUTY_INVALID, "the path is over %d bytes long", PATH_MAX - 1);
    return *out ? DEPUTY_OK : fail_memory();
}

bool option_path_is_relative(const option_row *row, const char *value)
{
    if (!value[0] || value[0] == '/' || strncmp(value, "~/", 2) == 0)
        return false;
    if (row->offset == offsetof(options, cache_dir) && words_equal(value, "off"))
        return false;
    return row->kind == OPTION_PATH || (row->kind == OPTION_LIBRARY && strchr(value, '/'));
}

static deputy_status parse_value(const option_row *row, const char *value, options *o)
{
    void *field = (char *)o + row->offset;
    double number = 0;
    switch (row->kind) {
    case OPTION_SWITCH:
        return parse_switch(&o->pool, value, field);
    case OPTION_CHOICE:
        return words_choose(&o->pool, row->values, value, field);
    case OPTION_INTEGER:
        TRY(parse_number(row, value, &number));
        *(int *)field = (int)number;
        return DEPUTY_OK;
    case OPTION_NUMBER:
        return parse_number(row, value, field);
    case OPTION_CHANNELS:
        return parse_channels(&o->pool, row, value, field);
    case OPTION_TEXT:
        *(const char **)field = value;
        return DEPUTY_OK;
    case OPTION_PATH:
    case OPTION_LIBRARY:
        return parse_path(&o->pool, row, value, field);
    case OPTION_BACKENDS:
        o->backends_named = true;
        return specs_parse(&o->pool, value, &o->backends, &o->backend_count);
    case OPTION_PINS:
        return patterns_parse(&o->pool, value, true, &o->pins, &o->pin_count);
    case OPTION_PATTERNS:
        return patterns_parse(&o->pool, value, false, &o->excluded, &o->excluded_count);
    }
    return DEPUTY_OK;
}

deputy_status option_apply(const option_row *row, const char *value, options *o)
{
    char *copy = pool_text(&o->pool, value);
    if (!copy)
        return fail_memory();
    value = words_trim(copy);
    if (!value[0])
        value = row->initial;
    if (value)
        return status_context(parse_value(row, value, o), "option %s", row->key);
    void *field = (char *)o + row->offset;
    if (row->kind == OPTION_NUMBER)
        *(double *)field = NAN;
    if (row->kind == OPTION_CHANNELS)
        *(per_channel *)field = (per_channel){{NAN, NAN, NAN}};
    return DEPUTY_OK;
}

deputy_status option_check(const char *key, const char *value)
{
    if (strnlen(value, MAX_VALUE_BYTES + 1) > MAX_VALUE_BYTES)
        return fail(DEPUTY_INVALID, "option %.80s: the value is over %d bytes long", key,
                    MAX_VALUE_BYTES);
    const char *dot = strchr(key, '.');
    if (dot && (dot == key || dot != key + spec_name_length(key) || !dot[1]))
        return fail(DEPUTY_INVALID, "unknown option \"%.80s\"; a backend's option is NAME.KEY",
                    key);
    if (dot)
        return DEPUTY_OK;
    const option_row *row = option_find(key);
    if (!row)
        return fail(DEPUTY_INVALID, "unknown option \"%.80s\"; did you mean \"%s\"?", key,
                    option_nearest(key).word);
    options scratch = {0};
    deputy_status status = option_apply(row, value, &scratch);
    pool_free(&scratch.pool);
    return status;
}
