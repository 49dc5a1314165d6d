/* Passes that are written as a rule: a function that is shown each node in turn, and may emit ops
 * that take the node's place.
 *
 *     static bool square_as_product(rewriter *r)
 *     {
 *         if (!rule_is(r->node, "SQUARE"))
 *             return false;
 *         return rule_result(r, emit_mul(r, r->x, r->x));
 *     }
 *     RULE_PASS(square_pass, "square as product", 1, square_as_product);
 *
 * A rule for a pattern matches the pattern's last node, and looks back with rule_producer. Nodes
 * that nothing reads any more are dropped, and their readers inherit them as origins.
 *
 * A tensor is a position, and those of the old graph keep theirs. Every function here accepts
 * DEPUTY_NO_TENSOR, and a failure to allocate is reported when the pass ends. C leaves the order of
 * a call's arguments open, so at most one of them may emit ops. */
#ifndef DEPUTY_REWRITE_RULE_H
#define DEPUTY_REWRITE_RULE_H

#include "format/op_info.h"
#include "rewrite/variant.h"

typedef struct rewriter {
    const graph *from;
    const deputy_node *node; /* The node that is being shown, and what it means. */
    deputy_op_info info;
    int32_t x, y;  /* Its first data input and its first output. */
    int32_t opset; /* In ONNX, that of the standard domain. New ops must be spelt for it. */
    void *context;
    pool scratch; /* It lasts until the pass ends. */
    struct rule_state *state;
} rewriter;

/* It returns true if it has computed all the node's outputs anew. Otherwise the node stays, and the
 * ops that the rule emitted for it are forgotten. */
typedef bool rewrite_rule(rewriter *r);

/* As rewrite_pass's `apply`. */
MUST_CHECK deputy_status rule_apply(graph *from, rewrite_rule *rule, void *context,
                                    graph_builder *out);

#define RULE_PASS(pass, name, version, rule)                                                       \
    static deputy_status apply_##pass(graph *from, void *context, graph_builder *out)              \
    {                                                                                              \
        return rule_apply(from, rule, context, out);                                               \
    }                                                                                              \
    const rewrite_pass pass = {name, version, false, apply_##pass}

/* ---- Looking at the old graph --------------------------------------------------------------- */

/* Whether the node is this op of its format's own. NULL is no op. */
bool rule_is(const deputy_node *node, const char *op);
int32_t rule_input(const deputy_node *node, int32_t i); /* Or DEPUTY_NO_TENSOR. */
/* An old tensor or a new one. For DEPUTY_NO_TENSOR, it is a scalar of DEPUTY_TYPE_OTHER. */
const deputy_tensor *rule_tensor(const rewriter *r, int32_t t);
const deputy_node *rule_producer(const rewriter *r, int32_t t); /* Or NULL. */
/* How many inputs of nodes, and outputs of the graph, the tensor is. */
uint32_t rule_reader_count(const rewriter *r, int32_t t);
const deputy_node *rule_sole_reader(const rewriter *r, int32_t t); /* Or NULL. */
bool rule_is_output(const rewriter *r, int32_t t);
/* A constant's values, dequantised, in the scratch pool. NULL for any other tensor. */
double *rule_values(rewriter *r, int32_t t);
double *rule_read(rewriter *r, const deputy_tensor *tensor); /* Likewise. */
/* Whether two tensors have the same type, scales and zero points. */
bool rule_are_alike(const rewriter *r, int32_t a, int32_t b);

/* ---- New tensors ---------------------------------------------------------------------------- */

#define SHAPE(...) ((deputy_shape){(int32_t)COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR ((deputy_shape){0})
#define QUANTIZED(scale, zero_point)                                                               \
    ((deputy_quantization){1, 0, &(float){scale}, &(int32_t){zero_point}})

/* Copies the tensor with all that it points to. With `data` it is a constant. */
int32_t rule_add_tensor(rewriter *r, deputy_tensor tensor);
/* A tensor to be computed, with the type and quantisation of `t`. */
int32_t rule_like(rewriter *r, int32_t t, deputy_shape shape);
/* A tensor to be computed, with the shape of `t` and no quantisation. */
int32_t rule_retyped(rewriter *r, int32_t t, deputy_type type);
/* A constant of the tensor's type, shape and quantisation, rounded from real values. */
int32_t rule_constant(rewriter *r, deputy_tensor tensor, const double *values);
int32_t rule_scalar(rewriter *r, deputy_type type, double value);
/* A constant of the type that the format has for shapes and axes: int32, or int64 in ONNX. */
int32_t rule_indices(rewriter *r, deputy_shape shape, const int64_t *values);
#define RULE_LIST(r, ...)                                                                          \
    rule_indices(r, SHAPE(COUNT_OF(((int64_t[]){__VA_ARGS__}))), (int64_t[]){__VA_ARGS__})

/* ---- New ops -------------------------------------------------------------------------------- */

typedef struct tensor_list {
    const int32_t *items;
    uint32_t count;
} tensor_list;

typedef struct attribute_list {
    const deputy_attribute *items;
    uint32_t count;
} attribute_list;

#define TENSORS(...) ((tensor_list){(int32_t[]){__VA_ARGS__}, COUNT_OF(((int32_t[]){__VA_ARGS__}))})
#define ATTRIBUTES(...)                                                                            \
    ((attribute_list){(deputy_attribute[]){__VA_ARGS__},                                           \
                      COUNT_OF(((deputy_attribute[]){__VA_ARGS__}))})
#define NO_ATTRIBUTES ((attribute_list){0})
#define ATTRIBUTE(name, kind, count, values)                                                       \
    ((deputy_attribute){name, DEPUTY_ATTRIBUTE_##kind, count, values})
#define INT_ATTRIBUTE(name, value) ATTRIBUTE(name, INT, 1, &(int64_t){value})
#define FLOAT_ATTRIBUTE(name, value) ATTRIBUTE(name, FLOAT, 1, &(float){value})
#define INTS_ATTRIBUTE(name, count, values) ATTRIBUTE(name, INTS, count, values)
#define TEXT_ATTRIBUTE(name, text) ATTRIBUTE(name, TEXT, __builtin_strlen(text), text)

/* The node with `changes` in place of its attributes of those names, or added to them. */
deputy_node rule_with_attributes(rewriter *r, const deputy_node *node, attribute_list changes);
/* Emits the node as it is given, and copies all that it points to. */
void rule_add_node(rewriter *r, const deputy_node *node);
/* Emits one of the format's own ops, and gives `output`. In ONNX, "com.microsoft:Gelu" names an op
 * of another domain. */
int32_t rule_op(rewriter *r, const char *op, tensor_list inputs, int32_t output,
                attribute_list attributes);
/* Emits the op of `node` on other tensors, with those changes, and gives `output`. */
int32_t rule_op_like(rewriter *r, const deputy_node *node, tensor_list inputs, int32_t output,
                     attribute_list changes);

/* Makes `t` the node's first output, whose type, shape and quantisation it must have. A rule that
 * emits into `r->y` itself has no need of this. It returns true, for the rule to return. */
bool rule_result(rewriter *r, int32_t t);
bool rule_bind(rewriter *r, int32_t output, int32_t t); /* Likewise for any of its outputs. */

/* The opset for a new ONNX op of that domain. */
int32_t rule_opset_of(const graph *g, const char *domain);

#endif
