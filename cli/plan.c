#include "reach.h"

#include "journal/log.h"

#include <math.h>

/* Enough to end a plan's probation, in regions that the samples reach only through others. */
#define SAMPLES_RUN 12
#define SAMPLES_RUN_TO_CALIBRATE 32 /* Such regions then need 16 for their ranges first. */

static deputy_status run_sample(void *m, const char *name, const deputy_buffer *inputs)
{
    (void)name;
    return model_run(m, inputs);
}

static deputy_status exercise(model *m)
{
    /* A constant input starts the tuner, and cannot be mistaken for a real sample. */
    TRY(model_load_inputs(m, STAND_IN_ZEROS));
    TRY(model_check_variety(m));
    TRY(model_plan_range(m));
    TRY(model_run(m, m->first));
    return model_each_sample(
        m, m->call->settings.quantizes ? SAMPLES_RUN_TO_CALIBRATE : SAMPLES_RUN, run_sample, m);
}

static deputy_status plan_model(model *m)
{
    const char *bundle = flag_text(m->call, "save");
    char missed[MESSAGE_SIZE];
    TRY(terminal_check_writable(bundle));
    if (m->call->settings.truth && isnan(m->call->settings.max_accuracy_drop))
        log_line(DEPUTY_LOG_WARNING, "without --max-accuracy-drop, a plan makes no use of --truth");
    TRY(labels_check(m->call));
    TRY(reach_everything(m, exercise, missed));
    TRY(model_wait(m));
    char *text = NULL;
    deputy_form form = flag_text(m->call, "json") ? DEPUTY_AS_JSON : DEPUTY_AS_TEXT;
    TRY(library_call(deputy_session_report(m->session, form, &text)));
    terminal_print_text(text);
    if (missed[0] && bundle)
        return fail(DEPUTY_FAILED, "nothing was saved, because %s", missed);
    if (missed[0])
        log_line(DEPUTY_LOG_WARNING, "%s", missed);
    if (bundle)
        TRY(library_call(deputy_session_save_bundle(m->session, bundle)));
    return library_call(deputy_session_check_limits(m->session));
}

static deputy_status plan(command_line *call)
{
    static const deputy_option changes[] = {{"estimates", "true"}, {NULL, NULL}};
    return model_use(call, changes, plan_model);
}

const command plan_command = {
    .name = "plan",
    .operands = {"MODEL"},
    .summary = "Show where each part of a model runs, and why",
    .description = "Prints the stored plan, after tuning if there is none. Applications with the "
                   "same settings then find it in the cache. Without samples, accuracy is checked "
                   "on synthetic inputs, and again on the application's first real ones.",
    .flags = {{.name = "samples"},
              {.name = "quantize"},
              {.name = "retune"},
              {"save", "FILE", "Write the plan and its compiled slices, for the bundle option"},
              JSON_FLAG,
              INPUT_FLAG,
              SHAPE_FLAG,
              {.name = "signature"},
              {.name = "backends"},
              {.name = "policy"},
              {.name = "report"}},
    .examples = {"model.tflite --samples photos/",
                 "model.tflite --backends sim:rk3588 --max-latency-ms 10 --report plan.html",
                 "model.onnx --samples photos/ --truth classes.tsv --max-accuracy-drop 0.01",
                 "model.onnx --shape ids=1x8..128 --retune --save model.bundle"},
    .takes_options = true,
    .run = plan,
};
