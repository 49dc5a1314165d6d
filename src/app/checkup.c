#include "app/checkup.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "format/format.h"
#include "os/system.h"
#include "probe/model_text.h"
#include "session/session.h"

#include <deputy/deputy.h>

#include <math.h>
#include <signal.h>
#include <stdlib.h>

#define CALLS 12           /* More than probation takes. */
#define ALLOWED_ERROR 0.06 /* As conformance allows the coarsest arithmetic. */
#define PAUSE_NS (20 * MILLISECOND)

/* A block of a mobile network, in each format. Two of them differ only in their last op, so a
 * driver that knows a model by its name or its shapes mixes them up. */
#define TFLITE_BLOCK(last)                                                                         \
    "CONV_2D x[1,24,24,8] w[32,1,1,8] b[32] y[1,24,24,32] fused_activation_function=3;"            \
    "DEPTHWISE_CONV_2D _ w[1,3,3,32]@3 b[32] y[1,24,24,32] fused_activation_function=3;"           \
    "CONV_2D _ w[8,3,3,32] b[8] y[1,24,24,8]; " last " _ $0 y[1,24,24,8]"
#define ONNX_BLOCK(last)                                                                           \
    "Conv x[1,8,24,24] w[32,8,1,1] b[32] y[1,32,24,24]; Relu _ y[1,32,24,24];"                     \
    "Conv _ w[32,1,3,3] b[32] y[1,32,24,24] group=32 pads=[1,1,1,1];"                              \
    "Conv _ w[8,32,3,3] b[8] y[1,8,24,24] pads=[1,1,1,1]; " last " _ $0 y[1,8,24,24]"

static const char *const texts[][2] = {
    [DEPUTY_TFLITE] = {TFLITE_BLOCK("ADD"), TFLITE_BLOCK("SUB")},
    [DEPUTY_ONNX] = {ONNX_BLOCK("Add"), ONNX_BLOCK("Sub")},
};

/* One model, with Deputy and without. */
typedef struct patient {
    const checkup *checkup;
    graph *graph;
    interval values[MODEL_TEXT_MAX_PORTS];
    deputy_model *attached, *alone;
    session *session;
    void *input;
    uint64_t random;
    double worst_error;
    bool is_unused; /* The answers were right, and no plan gave them. */
} patient;

static deputy_status patient_open(const checkup *c, int which, patient *out)
{
    *out = (patient){.checkup = c, .random = 1};
    const model_text text = {c->format, c->type, 0, texts[c->format][which]};
    TRY(model_text_build(&text, &out->graph, out->values));
    out->input = malloc(out->graph->tensors[out->graph->inputs[0]].bytes);
    void *data = NULL;
    size_t bytes = 0;
    TRY(out->input ? format_of(c->format)->write(&out->graph->view, &data, &bytes) : fail_memory());
    deputy_status status =
        deputy_model_open_memory(data, bytes, c->given, DEPUTY_HOST_ALONE, &out->alone);
    if (status == DEPUTY_OK)
        status = deputy_model_open_memory(data, bytes, c->given, 0, &out->attached);
    free(data);
    TRY(status);
    return deputy_model_session(out->attached, (deputy_session **)&out->session);
}

static void patient_close(patient *p)
{
    session_release(p->session);
    deputy_model_close(p->attached);
    deputy_model_close(p->alone);
    graph_release(p->graph);
    free(p->input);
}

static int64_t count_of(const patient *p, counter which)
{
    return journal_counter(session_journal(p->session), which);
}

/* The process in which the backend serves the model, or 0. */
static int find_worker(const patient *p)
{
    memory_tally tally = {0};
    session_tally_memory(p->session, &tally);
    for (size_t i = 0; i < tally.worker_count; i++)
        if (backend_is_isolated(tally.workers[i]))
            return backend_process(tally.workers[i]);
    return 0;
}

static deputy_status compare(patient *p, const deputy_buffer *got, const deputy_buffer *wanted)
{
    deputy_port port;
    deputy_difference d = {0};
    TRY(deputy_model_output(p->alone, 0, &port));
    TRY(deputy_difference_add(&d, &port, got, wanted));
    p->worst_error = fmax(p->worst_error, d.error);
    if (!(d.error <= ALLOWED_ERROR))
        return fail(DEPUTY_FAILED, "an answer that was %.3g%% off reached the application",
                    100 * d.error);
    return DEPUTY_OK;
}

/* One call on a new input. */
static deputy_status call(patient *p, bool *out_is_served)
{
    const deputy_tensor *t = &p->graph->tensors[p->graph->inputs[0]];
    for (size_t i = 0; i < shape_elements(&t->shape); i++) {
        double value =
            p->values[0].least + random_unit(&p->random) * (p->values[0].most - p->values[0].least);
        tensor_write(t, p->input, i, 1, &value);
    }
    const deputy_buffer input = {p->input, t->bytes, t->shape};
    deputy_buffer got = {0}, wanted = {0};
    int64_t planned = count_of(p, COUNTER_PLANNED_RUNS);
    deputy_status status = deputy_model_run(p->attached, &input, 1, &got, 1);
    *out_is_served = count_of(p, COUNTER_PLANNED_RUNS) > planned && find_worker(p);
    if (status == DEPUTY_OK)
        status = deputy_model_run(p->alone, &input, 1, &wanted, 1);
    if (status == DEPUTY_OK)
        status = compare(p, &got, &wanted);
    free(got.data);
    free(wanted.data);
    return status;
}

/* Calls the model until its plan is past probation, and fails unless the backend then answers. */
static deputy_status serve(patient *p)
{
    int64_t deadline = clock_now() + p->checkup->patience_ns;
    int64_t fallbacks = count_of(p, COUNTER_FALLBACKS);
    bool is_served = false;
    for (int i = 0; i < CALLS; i++) {
        TRY(call(p, &is_served));
        TRY(status_context(session_wait(p->session, deadline), "tuning"));
    }
    p->is_unused =
        !p->checkup->is_cpu && (!is_served || count_of(p, COUNTER_FALLBACKS) > fallbacks);
    return p->is_unused ? fail(DEPUTY_FAILED, "cpu answered") : DEPUTY_OK;
}

/* Turns what has happened into the result, whose text is already set for a success. */
static deputy_status conclude(const patient *p, deputy_status status, checkup_result *out)
{
    bool lacks_engine = status == DEPUTY_UNAVAILABLE && !p->alone;
    out->outcome = status == DEPUTY_OK ? CHECKUP_PASSED
                   : lacks_engine      ? CHECKUP_SKIPPED
                                       : CHECKUP_FAILED;
    if (status != DEPUTY_OK)
        text_format(out->text, sizeof out->text, "%s", status_message());
    bool has_report = p->session && session_report(p->session, &out->details) == DEPUTY_OK;
    if (has_report && (status == DEPUTY_OK || p->is_unused))
        diagnosis_of_session(out->details, !p->is_unused, out);
    return status == DEPUTY_TIMEOUT ? status : DEPUTY_OK;
}

static deputy_status open_and_serve(const checkup *c, int which, patient *out)
{
    TRY(patient_open(c, which, out));
    return serve(out);
}

deputy_status checkup_model(const checkup *c, checkup_result *out)
{
    patient p;
    deputy_status status = open_and_serve(c, 0, &p);
    text_format(out->text, sizeof out->text, "%d answers, at most %.2g%% from the host's", CALLS,
                100 * p.worst_error);
    status = conclude(&p, status, out);
    patient_close(&p);
    return status;
}

deputy_status checkup_second_model(const checkup *c, checkup_result *out)
{
    patient first, second = {0}, *last = &first;
    deputy_status status = open_and_serve(c, 0, &first);
    if (status == DEPUTY_OK)
        status = open_and_serve(c, 1, last = &second);
    if (status == DEPUTY_OK)
        status = serve(last = &first);
    text_format(out->text, sizeof out->text, "both were served, and each gave its own answers");
    status = conclude(status == DEPUTY_OK ? &second : last, status, out);
    patient_close(&second);
    patient_close(&first);
    return status;
}

/* ---- A crash -------------------------------------------------------------------------------- */

typedef struct killing {
    int process;
    atomic_bool is_done;
} killing;

/* To a driver it is a crash like any other, and it leaves no core dump for the system to send. */
static void *kill_soon(void *user)
{
    killing *k = user;
    clock_sleep(PAUSE_NS);
    kill(k->process, SIGKILL);
    k->is_done = true;
    return NULL;
}

static deputy_status call_while_killing(patient *p, int process)
{
    killing k = {.process = process};
    pthread_t killer;
    bool is_served = false;
    deputy_status status = DEPUTY_OK;
    TRY(system_start_thread(&killer, "deputy-doctor", kill_soon, &k));
    while (status == DEPUTY_OK && !k.is_done)
        status = call(p, &is_served);
    pthread_join(killer, NULL);
    return status;
}

static deputy_status crash_and_recover(patient *p, checkup_result *out)
{
    int process = find_worker(p);
    if (process <= 0)
        return fail(DEPUTY_FAILED, "the worker had already ended");
    TRY(call_while_killing(p, process));
    int64_t start = clock_now();
    for (bool is_served = false; !is_served || find_worker(p) == process; clock_sleep(PAUSE_NS)) {
        if (clock_now() - start > p->checkup->patience_ns)
            return fail(DEPUTY_TIMEOUT, "every answer was right, but the device did not come back");
        TRY(call(p, &is_served));
    }
    text_format(out->text, sizeof out->text,
                "every answer was right, and the device was back in %.0f ms",
                (double)(clock_now() - start) / MILLISECOND);
    return serve(p);
}

deputy_status checkup_crash(const checkup *c, checkup_result *out)
{
    patient p;
    deputy_status status = open_and_serve(c, 0, &p);
    if (status == DEPUTY_OK)
        status = crash_and_recover(&p, out);
    status = conclude(&p, status, out);
    patient_close(&p);
    return status;
}
