/* The one table of options. `deputy_options` holds keys and values as they were given; `options`
 * is what they come to once the config file and the environment have had their say. */
#ifndef DEPUTY_OPTIONS_OPTIONS_H
#define DEPUTY_OPTIONS_OPTIONS_H

#include "base/pool.h"
#include "base/status.h"
#include "base/words.h"

#include <deputy/backend.h>

#include <stdatomic.h>

#define MAX_BACKENDS 16 /* With cpu, and with the defaults that prove unusable. */
#define MAX_IN_FLIGHT 16

typedef enum policy { POLICY_FASTEST, POLICY_ENERGY, POLICY_COVERAGE, POLICY_CPU } policy;
typedef enum planning { PLANNING_BACKGROUND, PLANNING_WAIT, PLANNING_OFF } planning;
typedef enum quantizing { QUANTIZE_OFF, QUANTIZE_INT8 } quantizing;
typedef enum isolation { ISOLATION_PROCESS, ISOLATION_NONE } isolation;
typedef enum remote_when { REMOTE_ON_FAILURE, REMOTE_IF_FASTER, REMOTE_ALWAYS } remote_when;

/* [NAME=]KIND[:ARGUMENT], with its NAME.KEY options sorted by key. */
typedef struct backend_spec {
    const char *name;
    const char *kind;
    const char *argument; /* "" if there is none. */
    const deputy_option *options;
    uint32_t option_count;
} backend_spec;

typedef enum pattern_kind { PATTERN_OP, PATTERN_NAME, PATTERN_INDEX } pattern_kind;

typedef struct pattern {
    const char *text; /* As the user wrote it, without "=TARGET". */
    pattern_kind kind;
    const char *glob;    /* For an op or a name. */
    int32_t first, last; /* For indexes, inclusive. */
    const char *target;  /* For a pin. */
} pattern;

bool pattern_matches(const pattern *p, const deputy_graph *view, const deputy_node *node);

/* Text that is not set is NULL, and a limit or a deadline that is not set is NaN. */
typedef struct options {
    pool pool;
    atomic_int references;
    const char *config_text;      /* What the config file held. */
    const char **texts;           /* By row of the table, the value that won, as it was written. */
    const backend_spec *backends; /* Never includes cpu. */
    uint32_t backend_count;
    bool backends_named; /* Otherwise the registry's defaults apply. */
    /* Every NAME.KEY option under its full key, for cpu and for default backends. */
    const deputy_option *backend_options;
    uint32_t backend_option_count;

    policy policy;
    planning planning; /* Already `wait` where `strict` or `isolation=none` implies it. */
    isolation isolation;
    bool strict;
    bool step_aside;
    bool rewrites;
    quantizing quantize;
    int threads; /* 0: as many as the host uses. */
    deputy_log_level log_level;

    const pattern *pins;
    uint32_t pin_count;
    const pattern *excluded;
    uint32_t excluded_count;

    double max_error, min_cosine, min_top1_agreement, max_accuracy_drop;
    double max_latency_ms, max_power_mw, max_memory_mb;
    double run_timeout_ms, compile_timeout_ms;
    double tune_seconds;     /* For one region and shape. Not set: chosen from the model. */
    double spot_check_share; /* Of CPU time, default 0.02. 1 checks every call before it returns. */
    int max_shapes;          /* Plans kept for each region, default 8. */
    bool retune;             /* Ignore what is stored. */
    bool estimates;          /* Plan with backends that only estimate; cpu then answers. */
    bool layer_errors;       /* Measure every group's own and inherited error, for the report. */

    const char *cache_dir; /* The default is filled in; NULL for `cache_dir=off` or no home. */
    bool cache_dir_named;
    double cache_mb; /* Default 1024. */
    const char *bundle;
    const char *samples;
    const char *truth; /* Labels for the samples: a table, or a folder of masks. */
    int truth_offset;
    per_channel mean, std; /* How images in `samples` become floats: (pixel - mean) / std. */
    const char *config;
    const char *device, *model_name; /* They choose sections of the config file. */
    const char *signature;
    const char *report, *trace, *metrics;
    const char *litert_library, *onnxruntime_library;

    double max_temperature_c, max_thermal_headroom, low_battery_percent;
    const char *thermal_zones, *power_sensor, *sysfs_root;
    const char *candidate, *device_id;
    double rollout_percent, shadow_share;

    /* For a model that deputy.h has opened. */
    int in_flight;
    const char *remote, *remote_token_file, *remote_ca_file;
    remote_when remote_when;
    double remote_timeout_ms;
} options;

typedef struct deputy_options deputy_options;

MUST_CHECK deputy_status given_create(deputy_options **out);
MUST_CHECK deputy_status given_copy(const deputy_options *given, deputy_options **out);
void given_destroy(deputy_options *given);
/* Checks the key and the value. With `forced`, as for a flag, it overrides the environment. */
MUST_CHECK deputy_status given_set(deputy_options *given, const char *key, const char *value,
                                   bool forced);
/* Puts `changes` over `given`. Wherever given options are only read, NULL stands for none. */
MUST_CHECK deputy_status given_merge(deputy_options *given, const deputy_options *changes);
const char *given_get(const deputy_options *given, const char *key); /* Or NULL. */

/* Layers the config file, the program's options, the environment and forced options, in that order.
 * `fingerprint` chooses sections of the config file, and is NULL until the model has been seen. */
MUST_CHECK deputy_status options_resolve(const deputy_options *given, const char *fingerprint,
                                         options **out);
/* The same, with `config_text` in place of the file's contents unless it is NULL. */
MUST_CHECK deputy_status options_resolve_with(const deputy_options *given, const char *fingerprint,
                                              const char *config_text, options **out);
/* Options are only read once they are resolved, so any thread that holds a reference may use them.
 * Releasing NULL is allowed. */
const options *options_retain(const options *o);
void options_release(const options *o);
/* The values in force as keys and values again, with paths made absolute. */
MUST_CHECK deputy_status options_in_force(const options *o, deputy_options **out);

/* Fills in the NAME.KEY options of a backend that the user did not name. They last as long as p. */
MUST_CHECK deputy_status options_fill_spec(const options *o, pool *p, backend_spec *spec);

const char *policy_name(policy p);

#endif
