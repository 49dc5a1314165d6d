/* Moves work off a hot device in steps and back again, and saves energy when the battery is low.
 * It runs on the watch thread. docs/field.md gives the rules. */
#include "session/internal.h"

#include "base/text.h"
#include "base/words.h"
#include "os/sensors.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define STEPS 3
#define STEP_UP (1200 * MILLISECOND)
#define STEP_DOWN (2 * SECOND)
#define CLEARLY_COOLER_C 5
#define CLEARLY_FULLER_PERCENT 5

#define HEAT_PERIOD (400 * MILLISECOND)
#define BATTERY_PERIOD (2 * SECOND)

struct governor {
    sensors sensors;
    zone zones[MAX_ZONES];
    uint32_t zone_count;
    /* Backends with a sensor of their own stay open, so that they can be seen to cool. */
    backend_set sensing;
    struct heat {
        int step;
        int64_t changed, cool_since;
        bool lacks_sensor; /* That has been said. */
    } heat[MAX_BACKENDS];
};

void governor_destroy(struct governor *g)
{
    if (g)
        backend_set_close(&g->sensing);
    free(g);
}

/* The hottest zone that the backend follows. Unmapped, cpu follows none and the others all. */
static double zone_temperature(const struct governor *g, const options *o, const char *name,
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
        for (uint32_t z = 0; z < g->zone_count; z++)
            mapped = fnmatch(glob, g->zones[z].name, 0) == 0 ? fmax(mapped, g->zones[z].celsius)
                                                             : mapped;
    }
    pool_free(&p);
    for (uint32_t z = 0; z < g->zone_count && strcmp(name, "cpu") != 0; z++)
        hottest = fmax(hottest, g->zones[z].celsius);
    return *out_is_mapped ? mapped : hottest;
}

static double own_temperature(session *s, struct governor *g, int b)
{
    environment env = session_environment(s, NULL, NULL);
    deputy_readings readings = {NAN, NAN};
    backend *device = NULL;
    if (s->options->isolation == ISOLATION_NONE || !s->backend_states[b].senses ||
        backend_set_get(&g->sensing, &env, b, &device) != DEPUTY_OK ||
        backend_sense(device, (timeout){10 * SECOND, NULL}, &readings) != DEPUTY_OK)
        return NAN;
    return readings.temperature_c;
}

/* Between the limit and clearly cool nothing changes, so the plan does not flap. */
static int next_step(struct heat *h, double celsius, double limit, int64_t now)
{
    if (isnan(limit))
        return 0;
    if (celsius > limit - CLEARLY_COOLER_C)
        h->cool_since = now;
    if (celsius > limit && h->step < STEPS && (h->step == 0 || now - h->changed >= STEP_UP))
        return h->step + 1;
    if (h->step > 0 && now - h->cool_since >= STEP_DOWN && now - h->changed >= STEP_DOWN)
        return h->step - 1;
    return h->step;
}

static void take_step(session *s, struct heat *h, int b, int step_taken, double celsius,
                      int64_t now)
{
    bool is_up = step_taken > h->step;
    bool cpu_changes = (step_taken > 0) != (h->step > 0);
    h->step = step_taken;
    h->changed = now;
    if (b == CPU && !cpu_changes)
        return;
    char reading[32] = "with no reading";
    if (!isnan(celsius))
        text_format(reading, sizeof reading, "at %.1f C", celsius);
    int share = b == CPU ? 100 * !is_up : 100 * (STEPS - step_taken) / STEPS;
    journal_event(s->journal, is_up ? DEPUTY_LOG_WARNING : DEPUTY_LOG_INFO,
                  is_up ? "hot" : "cooled", s->specs[b].name,
                  b == CPU && is_up ? "%s, it keeps only what no backend takes"
                                    : "%s, it may take %d%% of the work",
                  reading, share);
    pthread_mutex_lock(&s->lock);
    if (b == CPU)
        s->cpu_is_hot = is_up;
    else
        s->backend_states[b].restraint.relief = (double)step_taken / STEPS;
    steer(s, is_up && b != CPU ? 1U << b : 0);
    pthread_mutex_unlock(&s->lock);
}

static void govern_heat(session *s, struct governor *g, const options *o)
{
    double limit = o->max_temperature_c;
    double hottest = NAN;
    g->zone_count = isnan(limit) ? 0 : sensors_zones(&g->sensors, g->zones);
    for (int b = 0; b < (int)s->spec_count; b++) {
        struct heat *h = &g->heat[b];
        bool is_mapped = false;
        double celsius = zone_temperature(g, o, s->specs[b].name, &is_mapped);
        if (!isnan(limit) && !is_mapped && b != CPU)
            celsius = fmax(celsius, own_temperature(s, g, b));
        hottest = fmax(hottest, celsius);
        bool is_followed =
            is_mapped || (s->backend_states[b].is_usable && !s->backend_states[b].senses);
        if (isnan(celsius) && !isnan(limit) && is_followed && !h->lacks_sensor) {
            h->lacks_sensor = true;
            journal_event(
                s->journal, DEPUTY_LOG_WARNING, "sensor", s->specs[b].name,
                "max_temperature_c does not apply to it: %s/class/thermal has no zone for it, "
                "and none has been pushed",
                o->sysfs_root);
        }
        int64_t now = clock_now();
        int step_taken = next_step(h, celsius, limit, now);
        if (step_taken != h->step && (is_mapped || s->backend_states[b].is_usable))
            take_step(s, h, b, step_taken, celsius, now);
    }
    if (!isnan(hottest))
        journal_gauge(s->journal, GAUGE_TEMPERATURE_C, hottest);
}

static bool govern_battery(session *s, struct governor *g, const options *o)
{
    battery level =
        o->low_battery_percent > 0 ? sensors_battery(&g->sensors) : (battery){NAN, false};
    pthread_mutex_lock(&s->lock);
    double low = o->low_battery_percent + (s->battery_is_low ? CLEARLY_FULLER_PERCENT : 0);
    bool is_low = level.percent <= low && !level.is_charging;
    if (is_low != s->battery_is_low) {
        journal_event(s->journal, is_low ? DEPUTY_LOG_WARNING : DEPUTY_LOG_INFO, "battery", NULL,
                      is_low ? "the battery is low, so plans aim for the least energy"
                             : "the battery is no longer low, so plans follow the policy again");
        s->battery_is_low = is_low;
        steer(s, 0);
    }
    pthread_mutex_unlock(&s->lock);
    return !isnan(level.percent);
}

int64_t govern(session *s)
{
    const options *o = s->options;
    if (!s->spec_count || (!s->governor && !(s->governor = calloc(1, sizeof *s->governor))))
        return NEVER;
    struct governor *g = s->governor;
    if (!g->sensors.root) {
        g->sensors =
            (sensors){.root = o->sysfs_root, .warn = journal_sensor_warning, .user = s->journal};
        g->sensing = session_backends(s, FOR_SERVING);
    }
    govern_heat(s, g, o);
    bool has_battery = govern_battery(s, g, o);
    return !isnan(o->max_temperature_c) ? clock_now() + HEAT_PERIOD
           : has_battery                ? clock_now() + BATTERY_PERIOD
                                        : NEVER;
}
