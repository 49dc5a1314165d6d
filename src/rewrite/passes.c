#include "rewrite/passes.h"

#include "rewrite/equivalents.h"
#include "rewrite/folded_padding.h"
#include "rewrite/onnx/bare_moves.h"
#include "rewrite/onnx/fusions.h"
#include "rewrite/onnx/tables.h"
#include "rewrite/tflite/floats.h"
#include "rewrite/tflite/narrow.h"
#include "rewrite/tflite/signs.h"
#include "rewrite/tflite/unrolling.h"
#include "rewrite/tflite/xnnpack_ops.h"

#include <string.h>

enum { TFLITE = 1 << DEPUTY_TFLITE, ONNX = 1 << DEPUTY_ONNX };

static const struct listed_pass {
    const rewrite_pass *pass;
    uint32_t formats;
} passes[] = {
    {&unroll_loop_pass, TFLITE},
    {&unroll_recurrent_pass, TFLITE},
    {&uint8_as_int8_pass, TFLITE},
    {&unsigned_activations_pass, TFLITE},
    {&int16_as_float_pass, TFLITE},
    {&int8_as_float_pass, TFLITE},
    {&float_depthwise_weights_pass, TFLITE},
    {&pixels_as_channels_pass, TFLITE},
    {&moves_in_integers_pass, TFLITE},
    {&mirror_pad_pass, TFLITE | ONNX},
    {&nearest_resize_pass, TFLITE | ONNX},
    {&concat_tree_pass, TFLITE},
    {&pool_as_mean_pass, TFLITE},
    {&relu_as_quantize_pass, TFLITE},
    {&coarser_addend_pass, TFLITE},
    {&float_detour_pass, TFLITE},
    {&padding_folded_pass, TFLITE | ONNX},
    {&same_as_valid_pass, TFLITE | ONNX},
    {&one_hot_table_pass, ONNX},
    {&gelu_fused_pass, ONNX},
    {&hard_swish_fused_pass, ONNX},
    {&hard_swish_split_pass, ONNX},
    {&layer_norm_fused_pass, ONNX},
    {&norm_spelt_out_pass, ONNX},
    {&scaled_moves_pass, ONNX},
};

const rewrite_pass *passes_find(const char *name, deputy_format format)
{
    for (const struct listed_pass *p = passes; p < passes + COUNT_OF(passes); p++)
        if (p->formats & 1U << format && strcmp(p->pass->name, name) == 0)
            return p->pass;
    return NULL;
}

hash passes_hash(void)
{
    hash h = HASH_START;
    for (const struct listed_pass *p = passes; p < passes + COUNT_OF(passes); p++)
        h = hash_int(hash_text(h, p->pass->name), p->pass->version);
    return h;
}
