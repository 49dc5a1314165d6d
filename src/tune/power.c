/* A real target's power, from its own sensor or else from the machine's. */
#include "tune/tuning.h"

#define POWER_NS (300 * MILLISECOND) /* Sensors update only every few tens of milliseconds. */

static double own_power(tuning *t, backend *b)
{
    deputy_readings readings = {NAN, NAN};
    if (!(backend_capabilities(b)->features & DEPUTY_SENSES) ||
        backend_sense(b, timeout_for(&t->env, NAN, 10 * SECOND), &readings) != DEPUTY_OK)
        return NAN;
    return readings.power_mw > 0 ? readings.power_mw : NAN;
}

void find_power_meter(tuning *t)
{
    const options *o = t->env.options;
    sensors machine = {.root = o->sysfs_root,
                       .warn = journal_sensor_warning,
                       .user = o->power_sensor ? t->env.journal : NULL};
    if (!power_meter_find(&machine, o->power_sensor ? o->power_sensor : "*", &t->meter) &&
        o->power_sensor)
        journal_event(t->env.journal, DEPUTY_LOG_WARNING, "sensor", NULL,
                      "power_sensor: no readable powercap zone or hwmon chip is named %s",
                      o->power_sensor);
}

deputy_status measure_power(tuning *t, const plan *p, int target_number)
{
    column *c = &t->findings.columns[target_number];
    backend *b = NULL;
    TRY(tuning_backend(t, target_number, &b));
    if (!t->meter.path[0] && !(backend_capabilities(b)->features & DEPUTY_SENSES))
        return DEPUTY_OK;
    runner *r = NULL;
    flaw f;
    TRY(trial_load(t, p, NULL, 0, &r, &f));
    deputy_status status = DEPUTY_OK;
    double power_mw = NAN;
    power_meter_start(&t->meter);
    for (int64_t end = clock_now() + POWER_NS;
         r && !f.obstacle && status == DEPUTY_OK && clock_now() < end;) {
        status = trial_run(t, r, t->first, &f);
        power_mw = power_meter_read(&t->meter);
    }
    trial_keep(t, r);
    double own = own_power(t, b);
    c->power_is_measured = !isnan(own) || !isnan(power_mw);
    c->power_mw = !isnan(own) ? own : !isnan(power_mw) ? power_mw : c->power_mw;
    return status;
}
