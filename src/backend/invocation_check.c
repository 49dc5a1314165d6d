/* Nothing that a backend gives back is trusted. Text is terminated, a figure that makes no sense
 * becomes "not known", and an answer that cannot be mended is a failure. */
#include "backend/invocation.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')
#define LONGEST_NS (3600 * SECOND) /* A million of these still add up without overflow. */
#define LARGEST_FIGURE (INT64_C(1) << 42)

static void mend_real(double *value, double most)
{
    if (!(*value >= 0 && *value <= most))
        *value = 0;
}

static void mend_int(int64_t *value, int64_t most)
{
    if (*value < 0 || *value > most)
        *value = 0;
}

static deputy_status check_modes(deputy_capabilities *c)
{
    if (c->mode_count < 1 || c->mode_count > DEPUTY_MAX_MODES)
        return fail(DEPUTY_FAILED, "%u modes, where 1 to %d are allowed", c->mode_count,
                    DEPUTY_MAX_MODES);
    for (uint32_t i = 0; i < c->mode_count; i++) {
        deputy_mode *mode = &c->modes[i];
        TERMINATE(mode->name);
        if ((unsigned)mode->precision > DEPUTY_PRECISION_INT8)
            return fail(DEPUTY_FAILED, "mode %u has an unknown precision", i);
        for (const char *at = mode->name; *at; at++)
            if (*at < 0x21 || *at > 0x7e || strchr(",=/", *at))
                return fail(DEPUTY_FAILED, "the name of mode %u cannot be part of a target's", i);
        for (uint32_t k = 0; k < i; k++)
            if (strcmp(c->modes[k].name, mode->name) == 0)
                return fail(DEPUTY_FAILED, "two modes are named \"%s\"", mode->name);
    }
    return DEPUTY_OK;
}

static deputy_status check_capabilities(deputy_capabilities *c)
{
    TERMINATE(c->device);
    TERMINATE(c->version);
    TERMINATE(c->extension);
    if ((unsigned)c->device_kind > DEPUTY_DEVICE_NPU || (unsigned)c->timing > DEPUTY_TIMING_NONE)
        return fail(DEPUTY_FAILED, "an unknown kind of device or of timing");
    if (c->alignment > 4096 || (c->alignment & (c->alignment - 1)))
        return fail(DEPUTY_FAILED, "an alignment of %u, which is not a power of two up to 4096",
                    c->alignment);
    double *hints[] = {&c->tops, &c->bandwidth_gb_s, &c->launch_us, &c->transfer_ns_per_kb,
                       &c->power_mw};
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        mend_real(hints[i], 1e9);
    json_t *extension = c->extension[0] ? json_loads(c->extension, 0, NULL) : NULL;
    if (!json_is_object(extension))
        c->extension[0] = '\0';
    json_decref(extension);
    return check_modes(c);
}

static deputy_status check_verdicts(deputy_verdict *verdicts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        TERMINATE(verdicts[i].parameter);
        TERMINATE(verdicts[i].reason);
        if ((unsigned)verdicts[i].support > DEPUTY_SUPPORT_YES)
            return fail(DEPUTY_FAILED, "the backend's verdict on node %zu makes no sense", i);
    }
    return DEPUTY_OK;
}

static void mend_costs(deputy_cost *costs, size_t count)
{
    for (deputy_cost *cost = costs; cost < costs + count; cost++) {
        mend_int(&cost->ns, LONGEST_NS);
        mend_int(&cost->cycles, LARGEST_FIGURE);
        mend_int(&cost->memory_bytes, LARGEST_FIGURE);
        mend_real(&cost->power_mw, 1e9);
        mend_real(&cost->utilization, 1e9);
        cost->utilization = fmin(cost->utilization, 1);
    }
}

static void mend_readings(deputy_readings *r)
{
    if (!(r->temperature_c > -273 && r->temperature_c < 1000))
        r->temperature_c = NAN;
    if (!(r->power_mw >= 0 && r->power_mw < 1e9))
        r->power_mw = NAN;
}

static deputy_status check_shapes(const invocation *inv)
{
    for (uint32_t i = 0; i < inv->output_count; i++) {
        const deputy_shape *shape = &inv->call->outputs[i].shape;
        bool sound = shape->rank >= DEPUTY_OPEN && shape->rank <= DEPUTY_MAX_RANK;
        for (int32_t d = 0; sound && d < shape->rank; d++)
            sound = shape->dims[d] >= DEPUTY_OPEN;
        if (!sound)
            return fail(DEPUTY_FAILED, "the backend's shape for output %u makes no sense", i);
    }
    return DEPUTY_OK;
}

deputy_status invocation_check(invocation *inv)
{
    switch (inv->op) {
    case INVOKE_OPEN:
        return status_context(check_capabilities(inv->result),
                              "the backend's capabilities are wrong");
    case INVOKE_ACCEPT:
        return check_verdicts(inv->result, inv->result_bytes / sizeof(deputy_verdict));
    case INVOKE_ESTIMATE:
        mend_costs(inv->result, inv->result_bytes / sizeof(deputy_cost));
        return DEPUTY_OK;
    case INVOKE_NODE_TIMES:
        for (size_t i = 0; i < inv->result_bytes / sizeof(int64_t); i++)
            mend_int((int64_t *)inv->result + i, LONGEST_NS);
        return DEPUTY_OK;
    case INVOKE_SENSE:
        mend_readings(inv->result);
        return DEPUTY_OK;
    case INVOKE_SAVE:
        return inv->blob ? DEPUTY_OK : fail(DEPUTY_FAILED, "the backend saved nothing");
    case INVOKE_SHAPES:
        return check_shapes(inv);
    case INVOKE_RUN:
        mend_int(&inv->call->device_ns, LONGEST_NS);
        return check_shapes(inv);
    default:
        return DEPUTY_OK;
    }
}
