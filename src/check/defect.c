#include "check/defect.h"

#include "format/op_info.h"

#include <math.h>

/* Right kernels differ by one step, or by two if they round twice. The half is for scales that are
 * not exact in binary. */
#define ROUNDING_STEPS 2.5

/* The bounds are generous, because an error below them is still paid for as a loss. */
static const struct rounding {
    double relative; /* Of one op, with its sums and its approximated functions. */
    double unit;     /* A few of the last place, as a share of the largest value. */
} roundings[] = {
    [DEPUTY_PRECISION_FLOAT32] = {1e-3, 0x1p-21},
    [DEPUTY_PRECISION_FLOAT16] = {2e-2, 0x1p-7}, /* Some devices' 16 bits are bfloat16. */
    [DEPUTY_PRECISION_INT8] = {1e-1, 0x1p-6},
};

static bool is_real(const deputy_tensor *t)
{
    return type_is_float(t->type) || t->quantization.count;
}

/* A group may itself ask for less than its target can do, as one with 8-bit weights does. */
static deputy_precision coarsest(deputy_precision precision, const deputy_tensor *t)
{
    deputy_precision own = !is_real(t) || type_bits(t->type) >= 32 ? DEPUTY_PRECISION_FLOAT32
                           : type_bits(t->type) == 16              ? DEPUTY_PRECISION_FLOAT16
                                                                   : DEPUTY_PRECISION_INT8;
    return own > precision ? own : precision;
}

/* The size of the numbers that the op rounds, where its results can be far smaller than those. */
static double working_scale(const deputy_op_info *info, double input_peak)
{
    switch (info->kind) {
    case DEPUTY_OP_SIGMOID:
    case DEPUTY_OP_TANH:
    case DEPUTY_OP_SOFTMAX:
        return 1;
    case DEPUTY_OP_ADD:
    case DEPUTY_OP_SUB:
    case DEPUTY_OP_HARD_SWISH:
    case DEPUTY_OP_GELU:
        return input_peak;
    default:
        return info->traits & (DEPUTY_OP_REDUCES | DEPUTY_OP_KEEPS_SCALE) ? input_peak : 0;
    }
}

allowance defect_allowance(const grouping *gs, uint32_t g, const deputy_tensor *output,
                           deputy_precision precision, double input_peak)
{
    const deputy_graph *view = &gs->graph->view;
    const deputy_node *node = group_node(gs, g);
    deputy_op_info info = op_describe(view, node);
    bool reads_reals = false;
    precision = coarsest(precision, output);
    for (int32_t i = 0; i < (int32_t)node->input_count; i++) {
        const deputy_tensor *in = node_input(view, node, i);
        reads_reals |= in && is_real(in);
        precision = in ? coarsest(precision, in) : precision;
    }
    /* Integer arithmetic is exact. A choice among real numbers can turn on the last bit. */
    if (!is_real(output) ||
        (info.traits & DEPUTY_OP_DISCRETE && !(info.traits & DEPUTY_OP_MOVES_DATA)))
        return (allowance){.relative = reads_reals ? INFINITY : 0};
    if (type_is_float(output->type))
        return (allowance){roundings[precision].relative,
                           roundings[precision].unit * working_scale(&info, input_peak), 0};
    float step = 0; /* GCC 12 for aarch64 crashes on this loop if it widens to double. */
    for (uint32_t i = 0; i < output->quantization.count; i++)
        step = fmaxf(step, output->quantization.scales[i]);
    /* Steps of over 8 bits are finer than the arithmetic that a device has for them. A recurrent op
     * rounds at each of its many turns, and that adds up. */
    double relative = info.kind == DEPUTY_OP_RECURRENT ? roundings[precision].relative
                      : type_bits(output->type) > 8 ? roundings[DEPUTY_PRECISION_FLOAT16].relative
                                                    : 0;
    return (allowance){relative, ROUNDING_STEPS * (double)step, step};
}

bool defect_is_epilogue(const grouping *gs, uint32_t g)
{
    deputy_op_info info = op_describe(&gs->graph->view, group_node(gs, g));
    return info.traits & DEPUTY_OP_ELEMENTWISE && working_scale(&info, 1) > 0;
}

void defect_allow_for(allowance *allowed, const allowance *producer, double input_peak)
{
    allowed->relative += producer->relative;
    allowed->absolute += producer->absolute + producer->relative * input_peak;
}

void defect_allow_for_weights(allowance *allowed)
{
    allowed->relative = fmax(allowed->relative, roundings[DEPUTY_PRECISION_INT8].relative);
}

double defect_excess(const allowance *allowed, double relative, double max_abs)
{
    if (max_abs == 0 || isinf(max_abs))
        return max_abs;
    return isinf(allowed->relative)
               ? 0
               : fmin(relative / allowed->relative, max_abs / allowed->absolute);
}
