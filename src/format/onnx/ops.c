#include "format/onnx/ops.h"

#include "base/status.h"

#include <string.h>

#define IN OP_INPUT
#define INS OP_INPUTS
#define OP(op, op_kind, ...)                                                                       \
    {                                                                                              \
        .name = #op, .meaning.kind = DEPUTY_OP_##op_kind, __VA_ARGS__                              \
    }
#define HOST_OP(pattern, why)                                                                      \
    {                                                                                              \
        .name = (pattern), .refusal = (why)                                                        \
    }
#define TRAITS(bits) .meaning.traits = (bits)
#define ROLES(name) .meaning.roles = (&(name))
#define SHAPED_BY(inputs) .meaning.shape_inputs = (inputs)
#define SIZED_BY_DATA .is_sized_by_data = true
#define SCALES(input, output) TRAITS(INTEGER), .input_scale = IN(input), .output_scale = IN(output)

enum {
    NONE = DEPUTY_NO_INPUT,
    EACH = DEPUTY_OP_ELEMENTWISE,
    EXACT = DEPUTY_OP_ELEMENTWISE | DEPUTY_OP_DISCRETE,
    MOVES = DEPUTY_OP_MOVES_DATA,
    REDUCES = DEPUTY_OP_REDUCES,
    INTEGER = DEPUTY_OP_TAKES_SCALES,
};

/* The fields are the data, its count and its step, and then the weights, bias and indices. */
static const op_roles first_input = {0, 1, 1, NONE, NONE, NONE};
static const op_roles no_bias = {0, 1, 1, 1, NONE, NONE};
static const op_roles late_bias = {0, 1, 1, 1, 3, NONE};
static const op_roles gathering = {0, 1, 1, NONE, NONE, 1};
static const op_roles scattering = {0, 2, 2, NONE, NONE, 1};
static const op_roles query_key_value = {0, 3, 1, NONE, NONE, NONE};
static const op_roles biased_query_key_value = {0, 3, 1, NONE, 3, NONE};
static const op_roles with_skip = {0, 2, 1, 2, NONE, NONE};
static const op_roles blockwise = {0, 1, 1, 1, 5, NONE};
static const op_roles scaled_conv = {0, 1, 1, 3, 8, NONE};
static const op_roles scaled_gemm = {0, 1, 1, 3, 6, NONE};
static const op_roles scaled_matmul = {0, 1, 1, 3, NONE, NONE};
static const op_roles scaled_pair = {0, 2, 3, NONE, NONE, NONE};
static const op_roles scaled_list = {2, OP_ALL_INPUTS, 3, NONE, NONE, NONE};
static const op_roles scaled_choice = {1, 2, 3, NONE, NONE, NONE};

static const char chance[] = "its output is random, so a second run could not check it";
static const char stateful[] =
    "it may update a cache in place, which a region would have to copy in each call";
const char onnx_precompiled[] = "it is another provider's compiled model";

/* These have the name of a standard op, and other inputs. */
static const onnx_op contributed_ops[] = {
    OP(Attention, ATTENTION),
};

/* The first row that fits counts. An op without a row is taken for a pure function of tensors,
 * whose outputs' shapes follow from its inputs' shapes. */
static const onnx_op ops[] = {
    OP(DequantizeLinear, DEQUANTIZE, .input_scale = IN(1)),
    OP(QuantizeLinear, QUANTIZE, .output_scale = IN(1)),

    OP(Conv, CONV),
    OP(FusedConv, CONV),
    OP(DeformConv, CONV, ROLES(late_bias)),
    OP(ConvTranspose, TRANSPOSE_CONV),
    OP(ConvTransposeWithDynamicPads, TRANSPOSE_CONV, ROLES(late_bias), SHAPED_BY(IN(2))),
    OP(Gemm, DENSE),
    OP(FusedGemm, DENSE),
    OP(MatMul, MATMUL),
    OP(FusedMatMul, MATMUL),
    OP(LSTM, RECURRENT, ROLES(late_bias)),
    OP(GRU, RECURRENT, ROLES(late_bias)),
    OP(RNN, RECURRENT, ROLES(late_bias)),
    OP(Attention, ATTENTION, ROLES(query_key_value)),
    OP(MultiHeadAttention, ATTENTION, ROLES(biased_query_key_value)),
    OP(GroupQueryAttention, ATTENTION, ROLES(query_key_value), SHAPED_BY(IN(6)),
       .appends_to_cache = true),
    OP(RotaryEmbedding, ROTARY),
    OP(AveragePool, AVERAGE_POOL),
    OP(MaxPool, MAX_POOL),
    OP(LpPool, NORM_POOL),
    OP(Resize, RESIZE, SHAPED_BY(INS(1, 3))),
    OP(Upsample, RESIZE, SHAPED_BY(IN(1))),

    OP(ConvInteger, CONV, TRAITS(INTEGER), ROLES(no_bias)),
    OP(MatMulInteger, MATMUL, TRAITS(INTEGER)),
    OP(MatMulIntegerToFloat, MATMUL, TRAITS(INTEGER)),
    OP(MatMulNBits, MATMUL, TRAITS(INTEGER), ROLES(blockwise)),
    OP(MatMulBnb4, MATMUL, TRAITS(INTEGER)),
    OP(QAttention, ATTENTION, TRAITS(INTEGER)),
    OP(DynamicQuantizeMatMul, MATMUL, TRAITS(INTEGER)),
    OP(QGemm, DENSE, SCALES(1, 7), ROLES(scaled_gemm)),
    OP(QLinearConv, CONV, SCALES(1, 6), ROLES(scaled_conv)),
    OP(QLinearMatMul, MATMUL, SCALES(1, 6), ROLES(scaled_matmul)),
    OP(QLinearAdd, ADD, SCALES(1, 6), ROLES(scaled_pair)),
    OP(QLinearMul, MUL, SCALES(1, 6), ROLES(scaled_pair)),
    OP(QLinearAveragePool, AVERAGE_POOL, SCALES(1, 3)),
    OP(QLinearGlobalAveragePool, REDUCE_MEAN, SCALES(1, 3)),
    OP(QLinearLeakyRelu, LEAKY_RELU, SCALES(1, 3), ROLES(first_input)),
    OP(QLinearSigmoid, SIGMOID, SCALES(1, 3)),
    OP(QLinearSoftmax, SOFTMAX, SCALES(1, 3)),
    OP(QLinearConcat, CONCAT, TRAITS(INTEGER), ROLES(scaled_list), .output_scale = IN(0)),
    OP(QLinearWhere, OTHER, TRAITS(INTEGER | EXACT), ROLES(scaled_choice), .output_scale = IN(7)),
    {"QLinear*", SCALES(1, 3), ROLES(first_input)},

    OP(Add, ADD),
    OP(Sum, ADD),
    OP(Sub, SUB),
    OP(Mul, MUL),
    OP(Div, DIV),
    OP(Max, MAXIMUM),
    OP(Min, MINIMUM),
    OP(Relu, RELU),
    OP(Clip, CLIP),
    OP(LeakyRelu, LEAKY_RELU),
    OP(PRelu, LEAKY_RELU),
    OP(Sigmoid, SIGMOID),
    OP(Tanh, TANH),
    OP(HardSwish, HARD_SWISH),
    OP(Gelu, GELU),
    OP(Cast, CAST),
    OP(CastLike, CAST),
    OP(Abs, OTHER, TRAITS(EACH)),
    OP(Acos, OTHER, TRAITS(EACH)),
    OP(Acosh, OTHER, TRAITS(EACH)),
    OP(Asin, OTHER, TRAITS(EACH)),
    OP(Asinh, OTHER, TRAITS(EACH)),
    OP(Atan, OTHER, TRAITS(EACH)),
    OP(Atanh, OTHER, TRAITS(EACH)),
    OP(BiasAdd, OTHER, TRAITS(EACH)),
    OP(BiasGelu, OTHER, TRAITS(EACH)),
    OP(Celu, OTHER, TRAITS(EACH)),
    OP(Cos, OTHER, TRAITS(EACH)),
    OP(Cosh, OTHER, TRAITS(EACH)),
    OP(Elu, OTHER, TRAITS(EACH)),
    OP(Erf, OTHER, TRAITS(EACH)),
    OP(Exp, OTHER, TRAITS(EACH)),
    OP(FastGelu, OTHER, TRAITS(EACH)),
    OP(HardSigmoid, OTHER, TRAITS(EACH)),
    OP(Log, OTHER, TRAITS(EACH)),
    OP(Mean, OTHER, TRAITS(EACH)),
    OP(Mish, OTHER, TRAITS(EACH)),
    OP(Neg, OTHER, TRAITS(EACH)),
    OP(Pow, OTHER, TRAITS(EACH)),
    OP(QuickGelu, OTHER, TRAITS(EACH)),
    OP(Reciprocal, OTHER, TRAITS(EACH)),
    OP(Selu, OTHER, TRAITS(EACH)),
    OP(Sin, OTHER, TRAITS(EACH)),
    OP(Sinh, OTHER, TRAITS(EACH)),
    OP(Softplus, OTHER, TRAITS(EACH)),
    OP(Softsign, OTHER, TRAITS(EACH)),
    OP(Sqrt, OTHER, TRAITS(EACH)),
    OP(Swish, OTHER, TRAITS(EACH)),
    OP(Tan, OTHER, TRAITS(EACH)),
    OP(And, OTHER, TRAITS(EXACT)),
    OP(BitShift, OTHER, TRAITS(EXACT)),
    OP(BitwiseAnd, OTHER, TRAITS(EXACT)),
    OP(BitwiseNot, OTHER, TRAITS(EXACT)),
    OP(BitwiseOr, OTHER, TRAITS(EXACT)),
    OP(BitwiseXor, OTHER, TRAITS(EXACT)),
    OP(Ceil, OTHER, TRAITS(EXACT)),
    OP(Equal, OTHER, TRAITS(EXACT)),
    OP(Floor, OTHER, TRAITS(EXACT)),
    OP(Greater, OTHER, TRAITS(EXACT)),
    OP(GreaterOrEqual, OTHER, TRAITS(EXACT)),
    OP(IsInf, OTHER, TRAITS(EXACT)),
    OP(IsNaN, OTHER, TRAITS(EXACT)),
    OP(Less, OTHER, TRAITS(EXACT)),
    OP(LessOrEqual, OTHER, TRAITS(EXACT)),
    OP(Mod, OTHER, TRAITS(EXACT)),
    OP(Not, OTHER, TRAITS(EXACT)),
    OP(Or, OTHER, TRAITS(EXACT)),
    OP(Round, OTHER, TRAITS(EXACT)),
    OP(Shrink, OTHER, TRAITS(EXACT)),
    OP(Sign, OTHER, TRAITS(EXACT)),
    OP(ThresholdedRelu, OTHER, TRAITS(EXACT)),
    OP(Where, OTHER, TRAITS(EXACT)),
    OP(Xor, OTHER, TRAITS(EXACT)),

    OP(Softmax, SOFTMAX),
    OP(LogSoftmax, LOG_SOFTMAX),
    OP(BatchNormalization, BATCH_NORM),
    OP(InstanceNormalization, INSTANCE_NORM),
    OP(LayerNormalization, LAYER_NORM),
    OP(RMSNormalization, RMS_NORM),
    OP(SimplifiedLayerNormalization, RMS_NORM),
    OP(SkipLayerNormalization, OTHER, ROLES(with_skip), .mixes_channels = true),
    OP(SkipSimplifiedLayerNormalization, OTHER, ROLES(with_skip), .mixes_channels = true),
    OP(GlobalAveragePool, REDUCE_MEAN),
    OP(GlobalMaxPool, REDUCE_MAX),
    OP(GlobalLpPool, OTHER, TRAITS(REDUCES)),
    OP(ReduceMean, REDUCE_MEAN, SHAPED_BY(IN(1))),
    OP(ReduceSum, REDUCE_SUM, SHAPED_BY(IN(1))),
    OP(ReduceMax, REDUCE_MAX, SHAPED_BY(IN(1))),
    OP(ReduceMin, REDUCE_MIN, SHAPED_BY(IN(1))),
    {"Reduce*", TRAITS(REDUCES), SHAPED_BY(IN(1))},
    OP(ArgMax, ARG_MAX),
    OP(ArgMin, ARG_MIN),
    OP(TopK, TOP_K, SHAPED_BY(IN(1))),
    OP(Hardmax, OTHER, TRAITS(DEPUTY_OP_SELECTS)),
    OP(NonMaxSuppression, OTHER, TRAITS(DEPUTY_OP_SELECTS), SIZED_BY_DATA),

    OP(Shape, OTHER, TRAITS(DEPUTY_OP_READS_SHAPE)),
    OP(Size, OTHER, TRAITS(DEPUTY_OP_READS_SHAPE)),
    OP(Identity, RESHAPE),
    OP(Flatten, RESHAPE),
    OP(Reshape, RESHAPE, SHAPED_BY(IN(1))),
    OP(Squeeze, RESHAPE, SHAPED_BY(IN(1))),
    OP(Unsqueeze, RESHAPE, SHAPED_BY(IN(1))),
    OP(ExpandDims, RESHAPE, SHAPED_BY(IN(1))),
    OP(Transpose, TRANSPOSE),
    OP(Concat, CONCAT),
    OP(Split, SPLIT, SHAPED_BY(IN(1))),
    OP(Slice, SLICE, SHAPED_BY(INS(1, 4))),
    OP(DynamicSlice, SLICE, SHAPED_BY(INS(1, 3))),
    OP(Pad, PAD, SHAPED_BY(IN(1) | IN(3))),
    OP(Gather, GATHER),
    OP(DepthToSpace, DEPTH_TO_SPACE),
    OP(SpaceToDepth, SPACE_TO_DEPTH),
    OP(GatherElements, OTHER, TRAITS(MOVES), ROLES(gathering)),
    OP(GatherND, OTHER, TRAITS(MOVES), ROLES(gathering)),
    OP(ReverseSequence, OTHER, TRAITS(MOVES), ROLES(gathering)),
    OP(Trilu, OTHER, TRAITS(MOVES)),
    OP(CenterCropPad, OTHER, TRAITS(MOVES), SHAPED_BY(IN(1))),
    OP(Expand, OTHER, TRAITS(MOVES), SHAPED_BY(IN(1))),
    OP(Tile, OTHER, TRAITS(MOVES), SHAPED_BY(INS(1, 2))),
    OP(Scatter, OTHER, ROLES(scattering)),
    OP(ScatterElements, OTHER, ROLES(scattering)),
    OP(ScatterND, OTHER, ROLES(scattering)),

    OP(AffineGrid, OTHER, SHAPED_BY(IN(1))),
    OP(BlackmanWindow, OTHER, SHAPED_BY(IN(0))),
    OP(Col2Im, OTHER, SHAPED_BY(INS(1, 2))),
    OP(ConstantOfShape, OTHER, SHAPED_BY(IN(0))),
    OP(CropAndResize, OTHER, SHAPED_BY(IN(3))),
    OP(DFT, OTHER, SHAPED_BY(INS(1, 2))),
    OP(HammingWindow, OTHER, SHAPED_BY(IN(0))),
    OP(HannWindow, OTHER, SHAPED_BY(IN(0))),
    OP(MaxUnpool, OTHER, ROLES(gathering), SHAPED_BY(IN(2))),
    OP(MelWeightMatrix, OTHER, SHAPED_BY(INS(0, 1))),
    OP(OneHot, OTHER, TRAITS(DEPUTY_OP_DISCRETE), SHAPED_BY(IN(1))),
    OP(Range, OTHER, SHAPED_BY(INS(0, 2))),
    OP(RelativePositionBias, OTHER, SHAPED_BY(INS(1, 2))),
    OP(STFT, OTHER, SHAPED_BY(IN(1) | IN(3))),

    OP(Compress, OTHER, SIZED_BY_DATA),
    OP(DynamicTimeWarping, OTHER, SIZED_BY_DATA),
    OP(ImageDecoder, OTHER, SIZED_BY_DATA),
    OP(NonZero, OTHER, SIZED_BY_DATA),
    OP(RemovePadding, OTHER, SIZED_BY_DATA),
    OP(Unique, OTHER, SIZED_BY_DATA),

    HOST_OP("Bernoulli", chance),
    HOST_OP("BiasDropout", chance),
    HOST_OP("Bitmask*", chance),
    HOST_OP("Multinomial", chance),
    HOST_OP("Random*", chance),
    HOST_OP("DecoderMasked*", stateful),
    HOST_OP("PagedAttention", stateful),
    HOST_OP("SparseAttention", stateful),
    HOST_OP("TensorScatter", stateful),
    HOST_OP("EPContext", onnx_precompiled),
    HOST_OP("Snpe", onnx_precompiled),
};

const char *const onnx_domains[] = {"", ONNX_CONTRIBUTED_DOMAIN, "ai.onnx.ml"};

bool onnx_knows_domain(const char *domain)
{
    for (size_t i = 0; i < ONNX_DOMAIN_COUNT; i++)
        if (strcmp(domain, onnx_domains[i]) == 0)
            return true;
    return false;
}

static const onnx_op *find(const onnx_op *rows, size_t count, const char *name)
{
    for (const onnx_op *row = rows; row < rows + count; row++) {
        if (row->name[0] != name[0])
            continue;
        size_t length = strcspn(row->name, "*");
        if (strncmp(name, row->name, length) == 0 && (row->name[length] || !name[length]))
            return row;
    }
    return NULL;
}

const onnx_op *onnx_find_op(const deputy_node *node)
{
    const char *domain = node->domain ? node->domain : "";
    if (!onnx_knows_domain(domain))
        return NULL;
    const onnx_op *own =
        domain[0] ? find(contributed_ops, COUNT_OF(contributed_ops), node->op) : NULL;
    return own ? own : find(ops, COUNT_OF(ops), node->op);
}
