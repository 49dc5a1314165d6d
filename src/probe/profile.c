#include "probe/profile.h"

#include "os/cgroup.h"

#include <stdlib.h>

static const char *const mode_names[PRECISIONS] = {"fp32", "fp16", "int8"};

static deputy_status measure(processor *p, const testbed *on, deputy_precision precision)
{
    arithmetic *a = &p->arithmetics[precision];
    if (!p->has_overheads) {
        deputy_status status = workload_overheads(on, &p->overheads);
        if (status == DEPUTY_UNSUPPORTED)
            return DEPUTY_OK;
        TRY(status);
        p->has_overheads = true;
    }
    a->precision = precision;
    a->mode_name = on->on_cpu ? NULL : mode_names[precision];
    *(on->type == DEPUTY_FLOAT32 ? &a->takes_floats : &a->takes_integers) = true;
    if (!on->on_cpu)
        TRY(arithmetic_ask_support(a, on));
    return arithmetic_time_ops(a, on, &p->overheads);
}

static deputy_status check_is_real(const subject *s)
{
    static const char *const kinds[] = {
        [DEPUTY_TIMING_MEASURED] = "a compiler",
        [DEPUTY_TIMING_ESTIMATED] = "an estimator",
        [DEPUTY_TIMING_SIMULATED] = "a simulator",
        [DEPUTY_TIMING_NONE] = "an emulator",
    };
    if (s->about->timing == DEPUTY_TIMING_MEASURED && s->about->features & DEPUTY_RUNS)
        return DEPUTY_OK;
    return fail(DEPUTY_UNSUPPORTED,
                "%s (%s) is %s, so its times are not a device's; run this on the device itself",
                s->spec.name, s->about->device, kinds[s->about->timing]);
}

/* A profile has one mode for each precision: the backend's first that has it, and for int8 also its
 * first mode on quantised models. */
static deputy_status measure_format(void *user, subject *s)
{
    device_profile *p = user;
    TRY(check_is_real(s));
    if (!p->about.mode_count) {
        p->about = *s->about;
        p->about.formats = 0;
    }
    p->about.formats |= 1U << s->format;
    p->about.types |= s->about->types;
    s->threads = p->threads;
    bool is_done[PRECISIONS] = {false};
    for (uint32_t m = 0; m < s->about->mode_count; m++) {
        const deputy_mode *mode = &s->about->modes[m];
        if (is_done[mode->precision] || !subject_has_target(s, m) ||
            mode->flags & DEPUTY_MODE_QUANTIZED_ONLY)
            continue;
        is_done[mode->precision] = true;
        TRY(measure(&p->device, &(testbed){s, false, m, DEPUTY_FLOAT32}, mode->precision));
    }
    TRY(measure(&p->device, &(testbed){s, false, 0, DEPUTY_INT8}, DEPUTY_PRECISION_INT8));
    TRY(measure(&p->cpu, &(testbed){s, true, 0, DEPUTY_FLOAT32}, DEPUTY_PRECISION_FLOAT32));
    return measure(&p->cpu, &(testbed){s, true, 0, DEPUTY_INT8}, DEPUTY_PRECISION_INT8);
}

deputy_status profile_measure(const options *o, device_profile **out)
{
    *out = NULL;
    device_profile *p = calloc(1, sizeof *p);
    if (!p)
        return fail_memory();
    p->threads = o->threads > 0 ? o->threads : cgroup_core_count(o->sysfs_root);
    deputy_status status = subject_each_format(o, measure_format, p);
    if (status == DEPUTY_OK)
        *out = p;
    else
        free(p);
    return status;
}
