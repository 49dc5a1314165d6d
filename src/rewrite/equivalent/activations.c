/* Activations, and other element-wise functions, as simpler ones. */
#include "rewrite/equivalent/formula.h"
#include "rewrite/equivalent/operands.h"
#include "rewrite/equivalent/rules.h"

#include <math.h>
#include <string.h>

#define BELOW_ZERO "x -1 * relu"
#define ELU "x relu " BELOW_ZERO " -1 * exp 1 - a * +"
#define ABS "x relu " BELOW_ZERO " +"
#define SOFTPLUS ABS " -1 * exp 1 + log x relu +"
#define SWISH "x a * sigmoid x *"
#define GELU_BY_TANH "x x * 0.03567740813 * 0.7978845608 + x * tanh 1 + x * 0.5 *"
#define GELU_BY_ERF "x 0.7071067812 * erf 1 + x * 0.5 *"
/* The tanh of an odd polynomial is within 3e-6 of erf everywhere. */
#define ERF                                                                                        \
    "x x * 3.224421597e-5 * 4.151390816e-4 - x * x * 4.968216895e-4 - x * x * 0.1029329292 + "     \
    "x * x * 1.128358168 + x * tanh"
/* The same polynomial for x over the root of 2. */
#define GELU_WITHOUT_ERF                                                                           \
    "x x * 1.425006486e-6 * 3.669345747e-5 - x * x * 8.782649642e-5 - x * x * 0.03639228614 + "    \
    "x * x * 0.7978697123 + x * tanh 1 + x * 0.5 *"
/* This factor makes SWISH a GELU to within 0.02. The polynomials lose more than that in 8 bits. */
#define GELU_SLOPE 1.702

typedef struct parameter {
    const char *name;
    double usual;
} parameter;

static const struct definition {
    const char *ops[2], *formula;
    parameter a, b;
} definitions[] = {
    {{"HARD_SWISH", "HardSwish"}, .formula = "x 3 + relu6 0.1666666667 * x *"},
    {{"HardSigmoid"}, "x a * b + unit", {"alpha", 0.2}, {"beta", 0.5}},
    {{"LEAKY_RELU", "LeakyRelu"}, "x relu " BELOW_ZERO " a * -", .a = {"alpha", 0.01}},
    {{"PRELU", "PRelu"}, .formula = "x relu " BELOW_ZERO " y * -"},
    {{"ELU", "Elu"}, ELU, .a = {"alpha", 1}},
    {{"Selu"}, ELU " b *", {"alpha", 1.6732632423543772}, {"gamma", 1.0507009873554805}},
    {{"Softplus"}, .formula = SOFTPLUS},
    {{"Mish"}, .formula = SOFTPLUS " tanh x *"},
    {{"Softsign"}, .formula = "x " ABS " 1 + /"},
    {{"Swish"}, SWISH, .a = {"alpha", 1}},
    {{"ABS", "Abs"}, .formula = ABS},
    {{"NEG", "Neg"}, .formula = "x -1 *"},
    {{"SQUARE"}, .formula = "x x *"},
    {{"SQUARED_DIFFERENCE"}, .formula = "x y - dup *"},
    {{"Reciprocal"}, .formula = "1 x /"},
    {{"RSQRT"}, .formula = "1 x sqrt /"},
};

/* ONNX Runtime's own ops, which its optimiser leaves in the models that it saves. */
static const struct definition contributed[] = {
    {{"QuickGelu"}, SWISH, .a = {"alpha", GELU_SLOPE}},
    {{"FastGelu"}, .formula = GELU_BY_TANH},
};

static double value_of(const rewriter *r, parameter p)
{
    return p.name ? node_float(r->node, p.name, p.usual) : 0;
}

static bool define(rewriter *r, const struct definition *rows, size_t count)
{
    for (const struct definition *d = rows; d < rows + count; d++)
        for (size_t i = 0; i < COUNT_OF(d->ops) && d->ops[i]; i++)
            if (strcmp(r->node->op, d->ops[i]) == 0)
                return formula_emit(r, d->formula, value_of(r, d->a), value_of(r, d->b));
    return false;
}

static bool define_gelu(rewriter *r)
{
    if (emit_is_quantized(r, r->x))
        return formula_emit(r, SWISH, GELU_SLOPE, 0);
    bool is_rough = node_int(r->node, "approximate", 0) ||
                    strcmp(node_text(r->node, "approximate", ""), "tanh") == 0;
    return formula_emit(r,
                        is_rough          ? GELU_BY_TANH
                        : emit_is_onnx(r) ? GELU_BY_ERF
                                          : GELU_WITHOUT_ERF,
                        0, 0);
}

bool equivalent_activation(rewriter *r)
{
    if (!(r->info.traits & DEPUTY_OP_ELEMENTWISE) || r->info.traits & DEPUTY_OP_TAKES_SCALES ||
        !rule_tensor(r, r->y)->bytes)
        return false;
    if (r->info.kind == DEPUTY_OP_GELU)
        return define_gelu(r);
    if (rule_is(r->node, r->node->op))
        return define(r, definitions, COUNT_OF(definitions));
    return r->node->input_count == 1 && define(r, contributed, COUNT_OF(contributed));
}

bool equivalent_erf(rewriter *r)
{
    return rule_is(r->node, "Erf") && operand_is_plain(r) && !emit_is_quantized(r, r->x) &&
           formula_emit(r, ERF, 0, 0);
}

bool equivalent_tanh(rewriter *r)
{
    return r->info.kind == DEPUTY_OP_TANH && operand_is_plain(r) &&
           formula_emit(r, "x 2 * sigmoid 2 * 1 -", 0, 0);
}

bool equivalent_sigmoid(rewriter *r)
{
    return r->info.kind == DEPUTY_OP_SIGMOID && operand_is_plain(r) &&
           formula_emit(r, "x 0.5 * tanh 1 + 0.5 *", 0, 0);
}

/* ---- Clamps --------------------------------------------------------------------------------- */

/* TFLite's kernels for these compare stored values, so the bound is quantised as `x` is. */
static int32_t emit_bound(rewriter *r, const char *op, int32_t x, double bound)
{
    deputy_tensor scalar = {.type = rule_tensor(r, x)->type,
                            .quantization = rule_tensor(r, x)->quantization};
    return isinf(bound) ? x : emit_binary(r, op, x, rule_constant(r, scalar, &bound));
}

bool equivalent_clamp(rewriter *r)
{
    double least, most;
    if (!operand_is_plain(r) || !operand_read_clamp(r, &least, &most) ||
        !(type_is_float(rule_tensor(r, r->x)->type) || emit_is_quantized(r, r->x)))
        return false;
    int32_t x = emit_requantize(r, r->x, r->y);
    x = emit_bound(r, emit_is_onnx(r) ? "Max" : "MAXIMUM", x, least);
    return rule_result(r, emit_bound(r, emit_is_onnx(r) ? "Min" : "MINIMUM", x, most));
}
