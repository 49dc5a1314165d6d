#include "model.h"

#include "files/array.h"
#include "files/classes.h"
#include "files/labels.h"
#include "graph/tensor.h"
#include "journal/log.h"
#include "os/file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SHOWN_VALUES 6
#define SHOWN_CLASSES 5

static void print_output(const deputy_tensor *t, uint32_t index)
{
    char shape[SHAPE_TEXT_SIZE];
    printf("output %u  %s  %s%s ", index, SAFE(t->name), type_name(t->type),
           shape_format(&t->shape, shape));
    size_t count = tensor_value_count(t);
    double least = INFINITY, most = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++) {
        double value = 0;
        tensor_read(t, t->data, i, 1, &value);
        if (count <= SHOWN_VALUES)
            printf(" %.6g", value);
        least = fmin(least, value);
        most = fmax(most, value);
        sum += value;
    }
    if (count > SHOWN_VALUES)
        printf(" from %.4g to %.4g, mean %.4g", least, most, sum / (double)count);
    putchar('\n');
}

static deputy_status write_outputs(model *m, const char *folder)
{
    for (uint32_t i = 0; i < m->output_count; i++) {
        const char *path = pool_format(&m->pool, "%s/output_%u.npy", folder, i);
        TRY(path ? npy_write(path, &(array){m->outputs[i].type, m->answers[i]}) : fail_memory());
    }
    return DEPUTY_OK;
}

/* The best scores, or for a map the classes that cover most of it. */
static deputy_status print_classes(pool *p, const class_view *view, const char *const *names)
{
    double *scores = POOL_NEW(p, double, view->class_count);
    if (!scores)
        return fail_memory();
    bool map = classes_are_map(view);
    size_t pixels = view->width * view->height;
    for (size_t i = 0; map && i < pixels; i++)
        scores[class_at(view, i)] += 100.0 / (double)pixels;
    for (size_t c = 0; !map && c < view->class_count; c++)
        scores[c] = class_score(view, 0, c);
    for (size_t shown = 0; shown < SHOWN_CLASSES; shown++) {
        size_t best = 0;
        for (size_t c = 1; c < view->class_count; c++)
            best = scores[c] > scores[best] || isnan(scores[best]) ? c : best;
        if (isnan(scores[best]) || (map && scores[best] == 0))
            break;
        printf(map ? "%8.1f%%" : "%9.4f", scores[best]);
        printf("  %s (class %zu)\n", SAFE(names[best] ? names[best] : "unnamed"), best);
        scores[best] = NAN;
    }
    return DEPUTY_OK;
}

/* Uses the first output that the labels fit. */
static deputy_status print_labelled(model *m, const char *text)
{
    deputy_status status =
        fail(DEPUTY_INVALID, "no output of the model is a list of scores or a map of classes");
    for (uint32_t i = 0; i < m->output_count && status == DEPUTY_INVALID; i++) {
        class_view view;
        const char **names = NULL;
        if (!classes_of(&m->outputs[i], &view))
            continue;
        char *copy = pool_text(&m->pool, text);
        status =
            copy ? labels_parse(&m->pool, copy, view.class_count, !classes_are_map(&view), &names)
                 : fail_memory();
        if (status == DEPUTY_OK)
            return print_classes(&m->pool, &view, names);
    }
    return status_context(status, "%s", flag_text(m->call, "labels"));
}

static deputy_status answer(model *m, const char *labels)
{
    const char *folder = flag_text(m->call, "output");
    TRY(model_load_inputs(m, STAND_IN_NOISE));
    if (folder &&
        (file_make_folders(folder, 0777) != DEPUTY_OK ||
         terminal_check_writable(pool_format(&m->pool, "%s/output_0.npy", folder)) != DEPUTY_OK))
        return status_context(DEPUTY_INVALID, "--output");
    if (m->made_up && m->input_count)
        log_line(DEPUTY_LOG_WARNING, "there is no --input, so the model gets random numbers");
    TRY(model_plan_range(m));
    TRY(model_run(m, m->first));
    if (folder)
        TRY(write_outputs(m, folder));
    for (uint32_t i = 0; i < m->output_count; i++)
        print_output(&m->outputs[i], i);
    if (labels)
        TRY(print_labelled(m, labels));
    return library_call(deputy_session_check_limits(m->session));
}

static deputy_status run_model(model *m)
{
    const char *path = flag_text(m->call, "labels");
    char *labels = NULL;
    if (path && file_read_text(path, MAX_LIST_BYTES, &labels) != DEPUTY_OK)
        return status_context(DEPUTY_INVALID, "--labels");
    deputy_status status = answer(m, labels);
    free(labels);
    return status;
}

static deputy_status run(command_line *call)
{
    return model_use(call, NULL, run_model);
}

const command run_command = {
    .name = "run",
    .operands = {"MODEL"},
    .summary = "Run a model once",
    .description = "Runs a .tflite or .onnx model once, after tuning it if no plan is stored, and "
                   "describes each output. Images are fitted to the model's size, layout and type.",
    .flags = {INPUT_FLAG,
              {"output", "DIR", "Write DIR/output_0.npy, output_1.npy and so on"},
              {"labels", "FILE", "Print the top classes, by the names in this file"},
              SHAPE_FLAG,
              {.name = "mean"},
              {.name = "std"},
              {.name = "backends"},
              {.name = "policy"},
              {.name = "report"}},
    .examples = {"model.tflite --input cat.jpg --labels labels.txt",
                 "model.onnx --input cat.jpg --mean 123.7,116.3,103.5 --std 58.4,57.1,57.4",
                 "model.onnx --input ids=ids.npy --input mask=mask.npy --output out/"},
    .takes_options = true,
    .may_step_aside = true,
    .run = run,
};
