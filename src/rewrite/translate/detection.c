/* The last op of TFLite's SSD detectors, which decodes boxes and picks the best that do not
 * overlap. ONNX's own op gives a list of any length, so that is padded here with rows of zeros. */
#include "format/tflite/flexbuffer.h"
#include "format/tflite/ops.h"
#include "rewrite/translate/ops.h"

#include <math.h>

enum { ENCODINGS, SCORES, ANCHORS, INPUT_COUNT };
enum { OUT_BOXES, OUT_CLASSES, OUT_SCORES, OUT_COUNT, OUTPUT_COUNT };

#define CORNERS 4

/* LiteRT takes an option that is left out for 0. */
static double option(const rewriter *r, const char *key)
{
    const deputy_attribute *all = node_attribute(r->node, TFLITE_CUSTOM_OPTIONS);
    double value = all ? flexbuffer_number(all->values, attribute_bytes(all), key) : NAN;
    return isnan(value) ? 0 : value;
}

static int32_t new_tensor(rewriter *r, deputy_type type, deputy_shape shape)
{
    return rule_add_tensor(r, (deputy_tensor){.type = type, .shape = shape});
}

/* An anchor is a centre and a size, and an encoding shifts the one and stretches the other. */
static int32_t decode_boxes(rewriter *r, int64_t count)
{
    int32_t old = r->node->inputs[ENCODINGS];
    int32_t codes = translate_take_as(r, old, SHAPE(count, tensor_length(rule_tensor(r, old), -1)));
    int32_t anchors = translate_take(r, r->node->inputs[ANCHORS], ORDER(0, 1));
    double scales[] = {option(r, "y_scale"), option(r, "x_scale"), option(r, "h_scale"),
                       option(r, "w_scale")};
    deputy_tensor list = {.type = DEPUTY_FLOAT32, .shape = SHAPE(CORNERS)};
    codes = emit_slice(r, codes, 1, 0, CORNERS);
    codes = emit_binary(r, "Div", codes, rule_constant(r, list, scales));
    int32_t sizes = emit_slice(r, anchors, 1, 2, 2);
    int32_t shifts = emit_mul(r, emit_slice(r, codes, 1, 0, 2), sizes);
    int32_t centres = emit_add(r, shifts, emit_slice(r, anchors, 1, 0, 2));
    int32_t halves = emit_mul(r, emit_unary(r, "Exp", emit_slice(r, codes, 1, 2, 2)), sizes);
    halves = emit_mul(r, halves, rule_scalar(r, DEPUTY_FLOAT32, 0.5));
    int32_t first = emit_sub(r, centres, halves), last = emit_add(r, centres, halves);
    return emit_concat(r, TENSORS(first, last), 1);
}

/* Gives `most` numbers of boxes, in which `count` stands for no box. */
static int32_t choose_boxes(rewriter *r, int32_t boxes, int32_t scores, int64_t count, int64_t most)
{
    /* LiteRT keeps a score that equals the threshold, and ONNX does not. */
    float least = nextafterf((float)option(r, "nms_score_threshold"), -INFINITY);
    boxes = emit_reshape(r, boxes, SHAPE(1, count, CORNERS));
    scores = emit_reshape(r, scores, SHAPE(1, 1, count));
    int32_t triples =
        rule_op(r, "NonMaxSuppression",
                TENSORS(boxes, scores, RULE_LIST(r, most),
                        rule_scalar(r, DEPUTY_FLOAT32, option(r, "nms_iou_threshold")),
                        rule_scalar(r, DEPUTY_FLOAT32, least)),
                new_tensor(r, DEPUTY_INT64, SHAPE(DEPUTY_OPEN, 3)), NO_ATTRIBUTES);
    int32_t chosen = rule_op(r, "Gather", TENSORS(triples, rule_scalar(r, DEPUTY_INT64, 2)),
                             new_tensor(r, DEPUTY_INT64, SHAPE(DEPUTY_OPEN)),
                             ATTRIBUTES(INT_ATTRIBUTE("axis", 1)));
    int32_t padded =
        rule_op(r, "Pad",
                TENSORS(chosen, RULE_LIST(r, 0, most), rule_scalar(r, DEPUTY_INT64, (double)count)),
                new_tensor(r, DEPUTY_INT64, SHAPE(DEPUTY_OPEN)), NO_ATTRIBUTES);
    return emit_slice(r, padded, 0, 0, most);
}

static bool give(rewriter *r, int output, int32_t t)
{
    int32_t old = r->node->outputs[output];
    return translate_give(r, old, t, translate_plain(translate_rank(r, old)));
}

static void give_rows(rewriter *r, int output, int32_t rows, int32_t chosen)
{
    deputy_shape shape = SHAPE(emit_shape(r, chosen).dims[0], emit_shape(r, rows).dims[1]);
    rows = emit_pad(r, rows, (int64_t[]){0, 0}, (int64_t[]){1, 0}, 0);
    give(r, output,
         rule_op(r, "Gather", TENSORS(rows, chosen), rule_like(r, rows, shape), NO_ATTRIBUTES));
}

bool translate_detection(rewriter *r)
{
    const deputy_node *node = r->node;
    if (node->input_count != INPUT_COUNT || node->output_count != OUTPUT_COUNT)
        return false;
    const deputy_tensor *given = rule_tensor(r, node->inputs[SCORES]);
    int64_t count = tensor_length(given, 1), width = tensor_length(given, 2);
    int64_t most = tensor_length(rule_tensor(r, node->outputs[OUT_SCORES]), 1);
    double classes = option(r, "num_classes");
    if (option(r, "use_regular_nms") != 0 || option(r, "max_classes_per_detection") != 1 ||
        !(classes >= 1 && classes <= (double)width))
        return translate_refuse(r, "only the fast form, with one class for a box, is translated");
    int32_t scores = translate_take_as(r, node->inputs[SCORES], SHAPE(count, width));
    scores = emit_slice(r, scores, 1, width - (int64_t)classes, (int64_t)classes);
    int32_t best = emit_reduce(r, DEPUTY_OP_REDUCE_MAX, scores, 1U << 1, scores);
    int32_t labels = rule_op(r, "ArgMax", TENSORS(scores), rule_retyped(r, best, DEPUTY_INT64),
                             ATTRIBUTES(INT_ATTRIBUTE("axis", 1)));
    int32_t boxes = decode_boxes(r, count), chosen = choose_boxes(r, boxes, best, count, most);
    give_rows(r, OUT_BOXES, boxes, chosen);
    give_rows(r, OUT_CLASSES, translate_cast(r, labels, DEPUTY_FLOAT32), chosen);
    give_rows(r, OUT_SCORES, best, chosen);
    int32_t is_box =
        rule_op(r, "Less", TENSORS(chosen, rule_scalar(r, DEPUTY_INT64, (double)count)),
                rule_retyped(r, chosen, DEPUTY_BOOL), NO_ATTRIBUTES);
    int32_t ones = translate_cast(r, is_box, DEPUTY_FLOAT32);
    return give(r, OUT_COUNT, emit_reduce(r, DEPUTY_OP_REDUCE_SUM, ones, 1U << 0, ones));
}
