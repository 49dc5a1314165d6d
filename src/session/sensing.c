#include "session/sensing.h"

#include "base/text.h"
#include "base/words.h"
#include "os/sensors.h"
#include "os/thermal.h"
#include "session/recovery.h"
#include "session/resources.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define HEAT_PERIOD (400 * MILLISECOND)
#define SLOW_PERIOD (2 * SECOND)

struct sensing {
    const session_parts *session;
    sensors sensors;
    zone zones[MAX_ZONES];
    uint32_t zone_count;
    /* Backends with a sensor of their own stay open, so that they can be seen to cool. */
    backend_set devices;
    heat heat[MAX_BACKENDS];
    uint32_t said_to_lack_sensor; /* It has a bit for each backend. */
};

sensing *sensing_create(const session_parts *session)
{
    sensing *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    const options *o = settings_initial(session->settings);
    s->session = session;
    s->sensors =
        (sensors){.root = o->sysfs_root, .warn = journal_sensor_warning, .user = session->journal};
    s->devices = resources_backends(session->resources, o, FOR_SERVING);
    return s;
}

void sensing_destroy(sensing *s)
{
    if (s)
        backend_set_close(&s->devices);
    free(s);
}

/* The hottest zone that the backend follows. Unless `thermal_zones` maps it, cpu follows no zone
 * and any other backend follows them all. */
static double zone_temperature(const sensing *s, const options *o, const char *name,
                               bool *out_is_mapped)
{
    pool p = {0};
    uint32_t count = 0;
    char **items = o->thermal_zones ? words_split(&p, o->thermal_zones, &count) : NULL;
    double mapped = NAN;
    double hottest = NAN;
    for (uint32_t i = 0; items && i < count; i++) {
        char *glob = strchr(items[i], '=');
        if (glob)
            *glob++ = '\0';
        if (!glob || strcmp(words_trim(items[i]), name) != 0)
            continue;
        *out_is_mapped = true;
        glob = words_trim(glob);
        for (uint32_t z = 0; z < s->zone_count; z++)
            mapped = fnmatch(glob, s->zones[z].name, 0) == 0 ? fmax(mapped, s->zones[z].celsius)
                                                             : mapped;
    }
    pool_free(&p);
    for (uint32_t z = 0; z < s->zone_count && strcmp(name, "cpu") != 0; z++)
        hottest = fmax(hottest, s->zones[z].celsius);
    return *out_is_mapped ? mapped : hottest;
}

static double own_temperature(sensing *s, const options *o, int b)
{
    environment env = resources_environment(s->session->resources, o, 1, NULL);
    deputy_readings readings = {NAN, NAN};
    backend *device = NULL;
    slot_table_lock(s->session->table);
    deputy_format format = s->session->table->targets.backends[b].format;
    slot_table_unlock(s->session->table);
    if (o->isolation == ISOLATION_NONE ||
        backend_set_open(&s->devices, &env, b, format, &device) != DEPUTY_OK ||
        backend_sense(device, (timeout){.ns = 10 * SECOND}, &readings) != DEPUTY_OK)
        return NAN;
    return readings.temperature_c;
}

static void move_work(const sensing *s, int b, heat_state before, double celsius)
{
    heat_state now = s->heat[b].state;
    bool is_hotter = now > before;
    if (b == CPU && (now == HEAT_COOL) == (before == HEAT_COOL)) /* cpu is either hot or not. */
        return;
    char reading[32] = "with no reading";
    if (!isnan(celsius))
        text_format(reading, sizeof reading, "at %.1f C", celsius);
    int share = b == CPU ? 100 * !is_hotter : (int)(100 * (1 - governor_relief(now)));
    slot_table *t = s->session->table;
    journal_event(t->journal, is_hotter ? DEPUTY_LOG_WARNING : DEPUTY_LOG_INFO,
                  is_hotter ? "hot" : "cooled", resources_backend_name(s->session->resources, b),
                  b == CPU && is_hotter ? "%s, it keeps only what no backend takes"
                                        : "%s, it may take %d%% of the work",
                  reading, share);
    slot_table_lock(t);
    t->conditions.heat[b] = now;
    recovery_replan_locked(t, is_hotter ? 1U << b : 0);
    slot_table_unlock(t);
}

/* Gives the backend's temperature, or NaN. */
static double govern_backend(sensing *s, const options *o, int b)
{
    slot_table *t = s->session->table;
    slot_table_lock(t);
    const backend_facts *facts = &t->targets.backends[b];
    bool is_usable = b != CPU && facts->spec && facts->status == DEPUTY_OK;
    bool senses = facts->capabilities.features & DEPUTY_SENSES;
    slot_table_unlock(t);

    const char *name = resources_backend_name(s->session->resources, b);
    double limit = o->max_temperature_c;
    bool is_mapped = false;
    double celsius = zone_temperature(s, o, name, &is_mapped);
    if (!isnan(limit) && !is_mapped && senses && b != CPU)
        celsius = fmax(celsius, own_temperature(s, o, b));
    if (isnan(celsius) && !isnan(limit) && (is_mapped || (is_usable && !senses)) &&
        !(s->said_to_lack_sensor & 1U << b)) {
        s->said_to_lack_sensor |= 1U << b;
        journal_event(
            t->journal, DEPUTY_LOG_WARNING, "sensor", name,
            "max_temperature_c does not apply to it: %s/class/thermal has no zone for it, "
            "and none has been pushed",
            o->sysfs_root);
    }
    heat_state before = s->heat[b].state;
    if (is_mapped || is_usable || before != HEAT_COOL)
        governor_observe_heat(&s->heat[b], celsius, limit, clock_now());
    if (s->heat[b].state != before)
        move_work(s, b, before, celsius);
    return celsius;
}

/* Says whether there is a battery to follow. */
static bool govern_battery(sensing *s, const options *o)
{
    slot_table *t = s->session->table;
    battery level =
        o->low_battery_percent > 0 ? sensors_battery(&s->sensors) : (battery){NAN, false};
    slot_table_lock(t);
    battery_state now = governor_observe_battery(t->conditions.battery, level.percent,
                                                 level.is_charging, o->low_battery_percent);
    if (now != t->conditions.battery) {
        bool is_low = now == BATTERY_LOW;
        journal_event(t->journal, is_low ? DEPUTY_LOG_WARNING : DEPUTY_LOG_INFO, "battery", NULL,
                      is_low ? "the battery is low, so plans aim for the least energy"
                             : "the battery is no longer low, so plans follow the policy again");
        t->conditions.battery = now;
        recovery_replan_locked(t, 0);
    }
    slot_table_unlock(t);
    return !isnan(level.percent);
}

/* The reading is of the whole device, so moving work off an NPU would only add heat. Says whether
 * there is a reading to follow. */
static bool govern_headroom(const sensing *s, const options *o)
{
    slot_table *t = s->session->table;
    /* Android gives a float, in which 0.95 is just under the limit of that name. */
    double reading = o->max_thermal_headroom > 0 ? round(1000 * thermal_headroom()) / 1000 : NAN;
    slot_table_lock(t);
    bool is_near = governor_observe_headroom(t->conditions.is_near_throttling, reading,
                                             o->max_thermal_headroom);
    if (is_near != t->conditions.is_near_throttling) {
        if (is_near)
            journal_event(t->journal, DEPUTY_LOG_WARNING, "hot", NULL,
                          "the thermal headroom is %.2f, so plans aim for the least energy",
                          reading);
        else
            journal_event(t->journal, DEPUTY_LOG_INFO, "cooled", NULL,
                          "the device is no longer near throttling");
        t->conditions.is_near_throttling = is_near;
        recovery_replan_locked(t, 0);
    }
    slot_table_unlock(t);
    return !isnan(reading);
}

int64_t sensing_take_turn(sensing *s, const options *o)
{
    bool governs_heat = !isnan(o->max_temperature_c);
    s->zone_count = governs_heat ? sensors_zones(&s->sensors, s->zones) : 0;
    double hottest = NAN;
    for (int b = 0; b < resources_backend_count(s->session->resources); b++)
        hottest = fmax(hottest, govern_backend(s, o, b));
    if (!isnan(hottest))
        journal_gauge(s->session->journal, GAUGE_TEMPERATURE_C, hottest);
    bool has_battery = govern_battery(s, o);
    bool has_headroom = govern_headroom(s, o);
    return governs_heat                  ? clock_now() + HEAT_PERIOD
           : has_battery || has_headroom ? clock_now() + SLOW_PERIOD
                                         : NEVER;
}
