#include "probe/workloads.h"

#include "base/clock.h"
#include "probe/test_model.h"

#include <math.h>

#define LEAST_RUNS 10
#define MOST_RUNS 200
#define TRIAL_NS (25 * MILLISECOND)
/* What is left of a time once its overheads are taken off, however the noise falls. */
#define LEAST_NET_SHARE 0.1

/* Four nodes in a row, so that moving the data in and out counts for less. */
#define CHAIN(op, shape, between, after)                                                           \
    op " x" shape between " y" shape after "; 3* " op " _" between " y" shape after
#define NHWC "[1,56,56,32]"
#define NCHW "[1,32,56,56]"
#define PADS " pads=[1,1,1,1]"

/* clang-format off */
#define LOAD(tflite, onnx, ...) {.texts = {tflite, onnx}, __VA_ARGS__}
#define POOL(tflite, onnx)                                                                         \
    LOAD(CHAIN(tflite, NHWC, "", " filter_height=3 filter_width=3"),                               \
         CHAIN(onnx, NCHW, "", " kernel_shape=[3,3]" PADS))
/* Alone, since a compiler would merge a chain of them. */
#define ALONE(tflite, onnx, after)                                                                 \
    LOAD(tflite " x" NHWC " y" NHWC after, onnx " x" NCHW " y" NCHW after)

const workload op_workloads[] = {
    LOAD("ADD x" NHWC " x" NHWC " y" NHWC, "Add x" NCHW " x" NCHW " y" NCHW),
    LOAD(CHAIN("CONV_2D", "[1,28,28,128]", " w[128,3,3,128] b[128]", ""),
         CHAIN("Conv", "[1,128,28,28]", " w[128,128,3,3] b[128]", PADS)),
    LOAD(CHAIN("CONV_2D", "[1,28,28,128]", " w[128,1,1,128] b[128]", ""),
         CHAIN("Conv", "[1,128,28,28]", " w[128,128,1,1] b[128]", ""), .parameter = "kernel"),
    LOAD(CHAIN("DEPTHWISE_CONV_2D", NHWC, " w[1,3,3,32]@3 b[32]", ""),
         CHAIN("Conv", NCHW, " w[32,1,3,3] b[32]", " group=32" PADS), .parameter = "depthwise"),
    LOAD("TRANSPOSE_CONV i{1,56,56,32} w[32,2,2,64] x[1,28,28,64] y" NHWC " stride_h=2 stride_w=2",
         "ConvTranspose x[1,64,28,28] w[64,32,2,2]@1 y" NCHW " strides=[2,2]"),
    LOAD(CHAIN("FULLY_CONNECTED", "[128,256]", " w[256,256] b[256]", ""),
         CHAIN("Gemm", "[128,256]", " w[256,256] b[256]", " transB=1")),
    LOAD("BATCH_MATMUL x[4,128,64] x[4,64,128] y[4,128,128]~-40,40",
         "MatMul x[4,128,64] x[4,64,128] y[4,128,128]~-40,40"),
    POOL("AVERAGE_POOL_2D", "AveragePool"),
    POOL("MAX_POOL_2D", "MaxPool"),
    LOAD("MEAN x" NHWC " i{1,2} y[1,32]", "GlobalAveragePool x" NCHW " y[1,32,1,1]"),
    LOAD("RESIZE_BILINEAR x[1,28,28,32] i{56,56} y" NHWC " half_pixel_centers=1",
         "Resize x[1,32,28,28] - f{1,1,2,2} y" NCHW " mode=linear"),
    LOAD("SOFTMAX x[256,256] y[256,256]~0,1 beta=1.0", "Softmax x[256,256] y[256,256]~0,1"),
    ALONE("LOGISTIC", "Sigmoid", "~0,1"),
    ALONE("TANH", "Tanh", "~-1,1"),
    ALONE("HARD_SWISH", "HardSwish", ""),
    LOAD(NULL, NULL),
};

#define ADDS(count, shape)                                                                         \
    LOAD("ADD x" shape " c[] y" shape "; " #count "* ADD _ $0 y" shape,                            \
         "Add x" shape " c[] y" shape "; " #count "* Add _ $0 y" shape)
#define LARGE "[1,256,256,16]"

static const workload one_small = ADDS(0, "[1,2,2,16]"), many_small = ADDS(32, "[1,2,2,16]");
static const workload one_large = ADDS(0, LARGE), many_large = ADDS(4, LARGE);
/* It reads each weight once, so it waits for memory. */
static const workload streaming = LOAD("FULLY_CONNECTED x[1,4096] w[2048,4096] b[2048] y[1,2048]",
                                       "Gemm x[1,4096] w[2048,4096] b[2048] y[1,2048] transB=1");
/* clang-format on */

typedef struct trial_figures {
    double ns, nodes, macs, moved_bytes, weight_bytes;
} trial_figures;

/* The fastest, since whatever else the machine does only adds time. A backend's time includes the
 * way to its worker, which cpu never takes in use. */
static deputy_status time_runs(const testbed *on, compiled *c, test_model *s, double *out_ns)
{
    int64_t end = clock_now() + TRIAL_NS;
    *out_ns = INFINITY;
    for (int count = 0; count < LEAST_RUNS || (count < MOST_RUNS && clock_now() < end); count++) {
        deputy_call call = test_model_call(s, 0);
        int64_t start = clock_now(), engine_ns = 0;
        TRY(compiled_run(c, &call, on->subject->running, &engine_ns));
        *out_ns = fmin(*out_ns, fmax(1, (double)(on->on_cpu ? engine_ns : clock_now() - start)));
    }
    return DEPUTY_OK;
}

static trial_figures weigh(const graph *g)
{
    trial_figures f = {0};
    for (const deputy_node *node = g->nodes; node < g->nodes + g->view.node_count; node++) {
        f.weight_bytes += (double)node_weight_bytes(&g->view, node);
        if (node->flags & (DEPUTY_NODE_JOINS_CONSUMER | DEPUTY_NODE_JOINS_PRODUCER))
            continue;
        f.nodes++;
        f.macs += (double)node->macs;
    }
    for (uint32_t i = 0; i < g->view.input_count; i++)
        f.moved_bytes += (double)g->tensors[g->inputs[i]].bytes;
    for (uint32_t i = 0; i < g->view.output_count; i++)
        f.moved_bytes += (double)g->tensors[g->outputs[i]].bytes;
    return f;
}

static deputy_status time_test_model(const testbed *on, test_model *s, trial_figures *out)
{
    const subject *who = on->subject;
    slice_request slice = {s->graph, (int)on->mode, who->threads};
    deputy_verdict verdict = {.support = DEPUTY_SUPPORT_YES};
    if (!on->on_cpu)
        TRY(subject_accept(who, &slice, &verdict));
    if (verdict.support != DEPUTY_SUPPORT_YES)
        return fail(DEPUTY_UNSUPPORTED, "%s", verdict.reason);
    compiled *c = NULL;
    TRY(backend_compile(on->on_cpu ? who->cpu : who->backend, &slice, who->compiling, &c));
    *out = weigh(s->graph);
    deputy_status status = time_runs(on, c, s, &out->ns);
    compiled_release(c);
    return status;
}

static deputy_status time_workload(const testbed *on, const workload *w, trial_figures *out)
{
    deputy_format format = on->subject->format;
    test_model s;
    deputy_status status =
        test_model_open(&(model_text){format, on->type, 0, w->texts[format]}, 1, &s);
    if (status == DEPUTY_OK)
        status = time_test_model(on, &s, out);
    test_model_close(&s);
    return status;
}

static double net_ns(double whole, double overhead)
{
    return fmax(whole - overhead, LEAST_NET_SHARE * whole);
}

/* A device holds floats in its own precision. */
static double stored_share(const testbed *on)
{
    static const double shares[] = {1, 0.5, 0.25};
    bool is_narrowed = !on->on_cpu && on->type == DEPUTY_FLOAT32;
    return is_narrowed ? shares[on->subject->about->modes[on->mode].precision] : 1;
}

deputy_status workload_overheads(const testbed *on, overheads *out)
{
    trial_figures small, smalls, large, larges, stream;
    TRY(time_workload(on, &one_small, &small));
    TRY(time_workload(on, &many_small, &smalls));
    TRY(time_workload(on, &one_large, &large));
    TRY(time_workload(on, &many_large, &larges));
    out->node_ns = fmax(0, smalls.ns - small.ns) / (smalls.nodes - small.nodes);
    out->launch_ns = net_ns(small.ns, out->node_ns);
    double large_ns = net_ns(larges.ns, large.ns) / (larges.nodes - large.nodes);
    out->transfer_ns_per_kb = fmax(0, large.ns - small.ns - large_ns) / (large.moved_bytes / 1024);
    /* Each of the further additions reads two tensors and writes one. */
    out->bandwidth_gb_s = 1.5 * large.moved_bytes * stored_share(on) / large_ns;
    deputy_status status = time_workload(on, &streaming, &stream);
    if (status == DEPUTY_OK)
        out->bandwidth_gb_s = stream.weight_bytes * stored_share(on) / net_ns(stream.ns, small.ns);
    return status == DEPUTY_UNSUPPORTED ? DEPUTY_OK : status;
}

deputy_status workload_tops(const testbed *on, const workload *w, const overheads *known,
                            double *out)
{
    trial_figures f;
    TRY(time_workload(on, w, &f));
    double ns = net_ns(f.ns, known->launch_ns + f.nodes * known->node_ns);
    /* Transfers were timed on tensors too large for a cache, so these may well be quicker. */
    ns -= fmin(ns / 2, f.moved_bytes / 1024 * known->transfer_ns_per_kb);
    *out = 2 * f.macs / ns / 1e3;
    return DEPUTY_OK;
}
