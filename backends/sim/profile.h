/* A device profile, as docs/devices.md describes it. Texts and lists belong to `json`. */
#ifndef DEPUTY_SIM_PROFILE_H
#define DEPUTY_SIM_PROFILE_H

#include "sim.h"

#include <jansson.h>

/* A NULL list and a NaN mean that the rule says nothing. */
typedef struct rule {
    json_t *ops, *modes, *when, *limits, *supported;
    double efficiency, extra_us, scratch, power_mw;
} rule;

/* The NPU, or the CPU beside it. */
typedef struct processor {
    double cores, channel_block, bandwidth_gb_s, sram_bytes;
    double launch_us, node_us, transfer_ns_per_kb, power_mw, idle_power_mw;
    bool weights_in_sram;
    rule *rules;
    size_t rule_count;
} processor;

typedef struct mode {
    const char *name;
    deputy_precision precision;
    double tops;
} mode;

typedef struct thermal_model {
    double ambient_c, rise_c_per_w, time_constant_s, throttle_c, hot_c, hot_slowdown;
} thermal_model;

typedef struct profile {
    json_t *json;
    uint64_t digest; /* The digest covers the whole profile. */
    const char *name, *version, *faults;
    uint64_t formats, types;
    double max_rank, max_dimension, max_tensor_bytes, memory_bytes, alignment, compile_ms;
    bool real_time;
    processor npu;
    mode modes[DEPUTY_MAX_MODES];
    uint32_t mode_count;

    bool has_cpu, has_thermal;
    processor cpu;
    double cpu_tops, cpu_int8_tops;
    thermal_model thermal;
} profile;

/* The named profile's JSON, over its bases and under the options. */
deputy_status profile_gather(const deputy_open_arguments *arguments, json_t **out);
/* `out` starts zeroed, and needs profile_free whatever the result. */
deputy_status profile_load(const deputy_open_arguments *arguments, profile *out);
void profile_free(profile *p);

#endif
