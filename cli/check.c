#include "agreement.h"

#include "base/text.h"
#include "files/marking.h"

#include <math.h>
#include <stdio.h>

enum { HOST, PLAN, SIDES };

typedef struct checker {
    model models[SIDES];
    agreement *agreements; /* One for each output. */
    marking marking;
    marks marks[SIDES];
    size_t sample_count;
    model_summary summary;
    json_t *counters;
} checker;

static deputy_status check_sample(void *user, const char *name, const deputy_buffer *inputs)
{
    checker *c = user;
    for (int side = 0; side < SIDES; side++)
        TRY(model_run(&c->models[side], inputs));
    TRY(model_wait(&c->models[PLAN]));
    c->sample_count++;
    TRY(agreement_add(c->agreements, &c->models[PLAN], &c->models[HOST]));
    for (int side = 0; side < SIDES && c->marking.path; side++)
        TRY(marking_add(&c->marking, name, c->models[side].outputs, c->models[side].output_count,
                        &c->marks[side]));
    return DEPUTY_OK;
}

static double score_of(const checker *c, int side)
{
    return marking_score(&c->marking, &c->marks[side]);
}

static json_t *results_json(const checker *c)
{
    json_t *outputs = json_array(), *scores = NULL;
    for (uint32_t i = 0; i < c->models[PLAN].output_count; i++) {
        const agreement *a = &c->agreements[i];
        json_array_append_new(outputs,
                              json_pack("{so so so so so so}", "name",
                                        text_json(c->models[PLAN].outputs[i].name), "error",
                                        number_json(a->difference.error), "judged_error",
                                        number_json(deputy_difference_judged(&a->difference)),
                                        "cosine", number_json(a->difference.cosine), "max_abs",
                                        number_json(a->difference.max_abs), "top1_agreement",
                                        number_json(agreement_top1(a))));
    }
    const marking *k = &c->marking;
    if (k->path)
        scores = json_pack("{ss sI so so}", "measure", marking_measure(k), "samples",
                           (json_int_t)c->marks[HOST].marked, "host",
                           number_json(score_of(c, HOST)), "plan", number_json(score_of(c, PLAN)));
    return json_pack("{si sI so so? sO?}", "schema", 1, "samples", (json_int_t)c->sample_count,
                     "outputs", outputs, "truth", scores, "counters", c->counters);
}

static void print_results(const checker *c)
{
    printf("The plan against the host alone, on %zu sample%s:\n\n", c->sample_count,
           c->sample_count == 1 ? "" : "s");
    printf("%10s %10s %10s %10s %12s  %s\n", "error", "as judged", "cosine", "max abs",
           "same top-1", "output");
    for (uint32_t i = 0; i < c->models[PLAN].output_count; i++) {
        const agreement *a = &c->agreements[i];
        printf("%10s %10s %10.6f %10s %12s  %s\n", FIGURE(a->difference.error, ""),
               FIGURE(deputy_difference_judged(&a->difference), ""), a->difference.cosine,
               FIGURE(a->difference.max_abs, ""), FIGURE(100 * agreement_top1(a), "%"),
               SAFE(c->models[PLAN].outputs[i].name));
    }
    const marking *k = &c->marking;
    if (k->path) {
        double host = 100 * score_of(c, HOST), plan = 100 * score_of(c, PLAN);
        printf("\n%s on %zu with ground truth: host %.2f%%, plan %.2f%%, change %+.2f points\n",
               k->masks ? "mIoU" : "Top-1 accuracy", c->marks[HOST].marked, host, plan,
               plan - host);
    }
    if (c->summary.planned_runs == 0)
        puts("\nEvery answer came from cpu; `deputy plan` says why.");
    else if (c->summary.fallbacks > 0)
        printf("\n%.0f answers fell back to cpu.\n", c->summary.fallbacks);
}

/* The session holds each region to these limits. Here they are held against the final outputs. */
static deputy_status check_limits(const checker *c, const settings *o)
{
    for (uint32_t i = 0; i < c->models[PLAN].output_count; i++) {
        const agreement *a = &c->agreements[i];
        const struct {
            const char *name;
            double value, limit, sign;
        } limits[] = {
            {"max_error", deputy_difference_judged(&a->difference), o->max_error, 1},
            {"min_cosine", a->difference.cosine, o->min_cosine, -1},
            {"min_top1_agreement", agreement_top1(a), o->min_top1_agreement, -1},
        };
        for (size_t n = 0; n < COUNT_OF(limits); n++)
            if ((limits[n].value - limits[n].limit) * limits[n].sign > 0)
                return fail(DEPUTY_LIMIT_MISSED, "%s is %g, but the output \"%s\" has %g",
                            limits[n].name, limits[n].limit, c->models[PLAN].outputs[i].name,
                            limits[n].value);
    }
    double drop = c->marking.path ? marking_drop(score_of(c, HOST), score_of(c, PLAN)) : NAN;
    if (drop > o->max_accuracy_drop)
        return fail(DEPUTY_LIMIT_MISSED, "max_accuracy_drop is %g, but the plan loses %g",
                    o->max_accuracy_drop, drop);
    return library_call(deputy_session_check_limits(c->models[PLAN].session));
}

static deputy_status compare(command_line *call, checker *c)
{
    model *plan = &c->models[PLAN];
    TRY(model_open(call, NULL, 0, plan));
    TRY(labels_check(call));
    const char *truth_path = call->settings.truth;
    if (truth_path)
        TRY(marking_open(&c->marking, truth_path, call->settings.truth_offset));
    if (!call->settings.samples)
        return fail(DEPUTY_INVALID, "--samples DIR is missing; see `deputy check --help`");
    TRY(model_open(call, NULL, DEPUTY_HOST_ALONE, &c->models[HOST]));
    TRY(model_load_inputs(plan, STAND_IN_ZEROS));
    TRY(model_plan_range(plan));
    c->agreements = POOL_NEW(&plan->pool, agreement, plan->output_count);
    TRY(c->agreements ? model_each_sample(plan, SIZE_MAX, check_sample, c) : fail_memory());
    if (truth_path)
        TRY(marking_finish(&c->marking, &c->marks[HOST]));
    TRY(model_summarize(plan, &c->summary, &c->counters));
    if (flag_text(call, "json"))
        TRY(terminal_print_json(results_json(c)));
    else
        print_results(c);
    return check_limits(c, &call->settings);
}

static deputy_status check(command_line *call)
{
    checker c = {0};
    deputy_status status = compare(call, &c);
    for (int side = 0; side < SIDES; side++)
        model_close(&c.models[side]);
    marking_close(&c.marking);
    json_decref(c.counters);
    return status;
}

const command check_command = {
    .name = "check",
    .operands = {"MODEL"},
    .summary = "Compare a plan's answers with the host's, and with ground truth",
    .description = "Runs every sample through the plan and through the host alone, and compares "
                   "the final outputs. With ground truth it gives the change in top-1 accuracy or "
                   "mIoU. It exits with 1 if a limit is missed.",
    .flags = {{.name = "samples"},
              {.name = "truth"},
              {.name = "truth_offset"},
              JSON_FLAG,
              SHAPE_FLAG,
              {.name = "max_error"},
              {.name = "min_cosine"},
              {.name = "min_top1_agreement"},
              {.name = "max_accuracy_drop"}},
    .examples = {"model.tflite --samples photos/ --min-top1-agreement 0.99",
                 "model.tflite --samples photos/ --truth classes.tsv",
                 "deeplab.onnx --samples images/ --truth masks/"},
    .takes_options = true,
    .run = check,
};
