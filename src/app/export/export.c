/* deputy_export: the order of its steps, and what it tells of them. */
#include "app/arguments.h"
#include "app/export/calibrator.h"
#include "app/export/examiner.h"
#include "base/text.h"
#include "format/format.h"
#include "os/file.h"
#include "rewrite/tflite/signs.h"
#include "rewrite/translate/closer_forms.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* The ways to write one model, in the order in which they are tried. */
typedef enum style {
    FASTEST, /* With the recipe that the named backend offers. */
    PLAIN,
    CLOSEST, /* With the passes of closer_forms.h. */
} style;

/* A model as it would be written, and what is known of it. */
typedef struct attempt {
    draft draft;
    fit fit;
    void *model;
    size_t bytes;
    verdict verdict;
} attempt;

typedef struct exporter {
    deputy_format format;
    original original;
    examiner examiner;
    fitter fitter;
    calibrator *calibrator; /* NULL unless some layer is quantised. */
    attempt attempt;        /* The latest. */
} exporter;

/* ---- Arguments ------------------------------------------------------------------------------ */

static deputy_status find_format(const char *output, deputy_format *out)
{
    const char *dot = strrchr(output, '.');
    for (*out = DEPUTY_TFLITE; dot && *out <= DEPUTY_ONNX; ++*out)
        if (strcasecmp(dot + 1, format_of(*out)->name) == 0)
            return DEPUTY_OK;
    return fail(DEPUTY_INVALID, "%s must end in .tflite or .onnx, which chooses its format",
                output);
}

static deputy_status check_is_another_file(const char *path, const char *output)
{
    struct stat model, old;
    if (stat(path, &model) == 0 && stat(output, &old) == 0 && model.st_dev == old.st_dev &&
        model.st_ino == old.st_ino)
        return fail(DEPUTY_INVALID, "%s is the model itself; write to another file", output);
    return DEPUTY_OK;
}

/* ---- Attempts ------------------------------------------------------------------------------- */

static void close_attempt(attempt *a)
{
    verdict_close(&a->verdict);
    json_decref(a->fit.refused);
    free(a->model);
    draft_close(&a->draft);
    *a = (attempt){.verdict.result = UNKNOWN};
}

static deputy_status translate(const exporter *x, style how, draft *d)
{
    if (d->graph->view.format == x->format)
        return DEPUTY_OK;
    bool is_for_cpu = x->fitter.target == CPU, to_onnx = x->format == DEPUTY_ONNX;
    /* On x86, ONNX Runtime computes many ops on int8 activations in float. */
    if (is_for_cpu && to_onnx)
        TRY(draft_apply(d, &unsigned_activations_pass, NULL));
    if (how == CLOSEST && to_onnx)
        TRY(draft_apply(d, &rounded_inputs_pass, NULL));
    return draft_translate(d);
}

static deputy_status write_attempt(exporter *x, style how, attempt *a)
{
    TRY(translate(x, how, &a->draft));
    TRY(fitter_fit(&x->fitter, how == FASTEST, &a->draft, &a->fit));
    if (how == CLOSEST)
        TRY(draft_apply(
            &a->draft, x->format == DEPUTY_ONNX ? &unsigned_weights_pass : &rescaling_in_float_pass,
            NULL));
    return draft_write(&a->draft, &x->original, &a->model, &a->bytes);
}

/* A style that changes nothing leaves the latest attempt as it is. */
static deputy_status try_style(exporter *x, const draft *from, style how)
{
    attempt next = {draft_copy(from), .verdict.result = UNKNOWN}, *a = &x->attempt;
    deputy_status status = write_attempt(x, how, &next);
    if (status != DEPUTY_OK ||
        (a->model && next.bytes == a->bytes && memcmp(next.model, a->model, a->bytes) == 0)) {
        close_attempt(&next);
        return status;
    }
    close_attempt(a);
    *a = next;
    return examiner_judge(&x->examiner, a->model, a->bytes, &a->verdict);
}

static deputy_status try_draft(exporter *x, const draft *from)
{
    bool may_be_closest = x->fitter.target == CPU && x->original.env.options->rewrites;
    close_attempt(&x->attempt);
    for (style how = FASTEST;
         how <= (may_be_closest ? CLOSEST : PLAIN) && x->attempt.verdict.result != ACCEPTED; how++)
        TRY(try_style(x, from, how));
    return DEPUTY_OK;
}

static deputy_status require_acceptance(const exporter *x)
{
    const verdict *v = &x->attempt.verdict;
    if (v->result == ACCEPTED)
        return DEPUTY_OK;
    return fail(DEPUTY_FAILED, "the new model's answers are too far from the old one's: %s%s",
                v->complaint,
                x->calibrator ? "; no choice of layers to keep in float was found to mend that"
                : x->examiner.real_count ? ""
                                         : "; the inputs were made up, so try real `samples`");
}

/* ---- Quantisation --------------------------------------------------------------------------- */

/* The budget for int8 is wide enough to hide a wrong translation. */
static deputy_status check_floats(exporter *x, const draft *d)
{
    attempt *a = &x->attempt;
    if (graph_is_quantized(&d->graph->view))
        return DEPUTY_OK;
    TRY(draft_write(d, &x->original, &a->model, &a->bytes));
    TRY(examiner_judge(&x->examiner, a->model, a->bytes, &a->verdict));
    return status_context(require_acceptance(x), "still in float");
}

static deputy_status try_calibrated(exporter *x)
{
    examiner_close(&x->examiner);
    TRY(examiner_open(&x->original, x->calibrator->table->calibration, &x->examiner));
    for (bool goes_on = true; goes_on;) {
        draft d;
        deputy_status status = calibrator_quantize(x->calibrator, &d);
        if (status == DEPUTY_OK)
            status = try_draft(x, &d);
        draft_close(&d);
        if (status != DEPUTY_OK || x->attempt.verdict.result == ACCEPTED)
            return status;
        TRY(calibrator_keep_floats(x->calibrator, x->attempt.verdict.complaint, &goes_on));
    }
    return DEPUTY_OK;
}

/* What is in int8 already is exported as if the option were off. */
static deputy_status try_in_int8(exporter *x, const draft *from)
{
    draft d = draft_copy(from);
    deputy_status status = translate(x, PLAIN, &d);
    if (status == DEPUTY_OK)
        status = check_floats(x, &d);
    if (status == DEPUTY_OK)
        status = calibrator_create(&x->fitter, &d, &x->calibrator);
    draft_close(&d);
    TRY(status);
    if (x->calibrator && calibrator_count_layers(x->calibrator, NULL))
        return try_calibrated(x);
    if (!x->calibrator && graph_is_quantized(&from->graph->view))
        return try_draft(x, from);
    return fail(DEPUTY_UNSUPPORTED, "it has no convolution or dense layer that could be in int8");
}

static deputy_status make_model(exporter *x)
{
    const options *o = x->original.env.options;
    draft d = draft_of(x->original.graph);
    deputy_status status = o->rewrites ? draft_standardise(&d) : DEPUTY_OK;
    if (status == DEPUTY_OK)
        status = o->quantize ? try_in_int8(x, &d) : try_draft(x, &d);
    draft_close(&d);
    return status == DEPUTY_OK ? require_acceptance(x) : status;
}

/* ---- The summary ---------------------------------------------------------------------------- */

static json_t *ports_json(const original *of, size_t first, const int32_t *tensors, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const deputy_tensor *t = &of->graph->tensors[tensors[i]];
        json_array_append_new(list, json_pack("{so ss so}", "name",
                                              text_json(original_port_name(of, first + i)), "type",
                                              type_name(t->type), "shape", shape_json(&t->shape)));
    }
    return list;
}

static json_t *parts_json(const verdict *v)
{
    json_t *list = json_array();
    for (uint32_t k = 0; k < v->criteria->list.count; k++) {
        const tolerance *t = &v->criteria->tolerances[k];
        const output_part *p = &v->criteria->list.parts[k];
        json_array_append_new(
            list, json_pack("{so si so so so}", "name", text_json(p->name), "output", p->output,
                            "error", number_json(acceptance_bounds(&v->tallies[k], t).estimate),
                            "budget", number_json(t->pooled), "cosine",
                            number_json(difference_cosine(&v->tallies[k].sum))));
    }
    return list;
}

static json_t *backend_json(const exporter *x)
{
    const fit *f = &x->attempt.fit;
    if (!f->refused)
        return json_null();
    return json_pack("{so si si sO}", "name",
                     text_json(x->fitter.table->targets[x->fitter.target].name), "ops",
                     f->group_count, "taken", f->taken_count, "refused", f->refused);
}

static json_t *quantization_json(const calibrator *c)
{
    if (!c)
        return json_null();
    json_t *float_names = json_array();
    uint32_t count = calibrator_count_layers(c, float_names);
    return json_pack("{si si so}", "calibration_samples", c->table->calibration->sample_count,
                     "int8_layers", count, "float_layers", float_names);
}

static json_t *truth_json(const grades *g)
{
    return g->measure ? json_pack("{ss si sf sf}", "measure", g->measure, "samples", g->samples,
                                  "original", g->original, "exported", g->written)
                      : json_null();
}

static deputy_status summarize(const exporter *x, char **out)
{
    const attempt *a = &x->attempt;
    const original *of = &x->original;
    const deputy_graph *g = &of->graph->view;
    json_t *rewrites = json_array();
    for (uint32_t i = 0; i < a->draft.pass_count; i++)
        json_array_append_new(rewrites, json_string(a->draft.passes[i]));
    json_t *summary = json_pack(
        "{si ss sI si so so so so so so si si so}", "schema", 1, "format",
        format_of(x->format)->name, "bytes", (json_int_t)a->bytes, "nodes",
        a->draft.graph->view.node_count, "inputs", ports_json(of, 0, g->inputs, g->input_count),
        "outputs", ports_json(of, g->input_count, g->outputs, g->output_count), "rewrites",
        rewrites, "backend", backend_json(x), "quantization", quantization_json(x->calibrator),
        "truth", truth_json(&a->verdict.grades), "real_samples", x->examiner.real_count,
        "synthetic_samples", a->verdict.sample_count - x->examiner.real_count, "parts",
        parts_json(&a->verdict));
    *out = summary ? json_dumps(summary, JSON_INDENT(1)) : NULL;
    json_decref(summary);
    return *out ? DEPUTY_OK : fail_memory();
}

/* ---- The steps ------------------------------------------------------------------------------ */

static deputy_status prepare(exporter *x)
{
    const original *of = &x->original;
    if (!of->env.options->rewrites && x->format != of->graph->view.format)
        return fail(DEPUTY_INVALID, "rewrites=off forbids translating it");
    TRY(fitter_open(of, x->format, &x->fitter));
    return examiner_open(of, NULL, &x->examiner);
}

/* A backend that only estimates can still say what it takes. */
static deputy_status open_original(const char *path, const deputy_options *given,
                                   const deputy_buffer *inputs, size_t input_count, original *out)
{
    deputy_options *own = NULL;
    TRY(given_copy(given, &own));
    deputy_status status = given_set(own, "estimates", "true", true);
    if (status == DEPUTY_OK)
        status = original_open(path, own, inputs, input_count, out);
    given_destroy(own);
    return status;
}

deputy_status deputy_export(const char *path, const deputy_options *given,
                            const deputy_buffer *inputs, size_t input_count, const char *output,
                            char **out_summary)
{
    REQUIRE_OUT(out_summary);
    REQUIRE(path);
    REQUIRE(output);
    exporter x = {0};
    TRY(find_format(output, &x.format));
    TRY(check_is_another_file(path, output));
    deputy_status status = open_original(path, given, inputs, input_count, &x.original);
    if (status == DEPUTY_OK)
        status = prepare(&x);
    if (status == DEPUTY_OK)
        status = make_model(&x);
    if (status == DEPUTY_OK)
        status = summarize(&x, out_summary);
    if (status == DEPUTY_OK)
        status = file_replace(output, x.attempt.model, x.attempt.bytes, 0666);
    if (status != DEPUTY_OK) {
        free(*out_summary);
        *out_summary = NULL;
    }
    char cause[MESSAGE_SIZE];
    text_format(cause, sizeof cause, "%s", status_message());
    close_attempt(&x.attempt);
    examiner_close(&x.examiner);
    calibrator_destroy(x.calibrator);
    fitter_close(&x.fitter);
    original_close(&x.original);
    return status == DEPUTY_OK ? status : fail(status, "nothing was exported: %s", cause);
}
