#include "model.h"

#include <stdio.h>

#define MOST_SHOWN 8

static void print_rest(size_t count)
{
    if (count > MOST_SHOWN)
        printf("  and %zu more, which --json lists\n", count - MOST_SHOWN);
}

static void print_ports(const json_t *summary, const char *key, const char *word)
{
    const json_t *ports = json_object_get(summary, key);
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i), *dims = json_object_get(port, "shape");
        printf("  %-8s %s  %s", word, SAFE(reply_text(port, "name")), reply_text(port, "type"));
        for (size_t d = 0; d < json_array_size(dims); d++) {
            json_int_t length = json_integer_value(json_array_get(dims, d));
            printf(length < 0 ? "%c?" : "%c%" JSON_INTEGER_FORMAT, d ? ',' : '[', length);
        }
        puts(json_array_size(dims) ? "]" : "");
    }
}

static void print_rewrites(const json_t *rewrites)
{
    for (size_t i = 0; i < json_array_size(rewrites); i++)
        printf("%s%s", i ? ", " : "\nRewrites: ", json_string_value(json_array_get(rewrites, i)));
    if (json_array_size(rewrites))
        putchar('\n');
}

static void print_quantization(const json_t *quantization)
{
    const json_t *names = json_object_get(quantization, "float_layers");
    size_t count = json_array_size(names);
    double in_int8 = reply_number(quantization, "int8_layers");
    printf("\n%.0f of %.0f layers are in int8, with ranges from %.0f samples%s\n", in_int8,
           in_int8 + (double)count, reply_number(quantization, "calibration_samples"),
           count ? ". These stay in float:" : ".");
    for (size_t i = 0; i < count && i < MOST_SHOWN; i++)
        printf("  %s\n", SAFE(json_string_value(json_array_get(names, i))));
    print_rest(count);
}

static void print_backend(const json_t *backend)
{
    const json_t *refused = json_object_get(backend, "refused");
    size_t count = json_array_size(refused);
    printf("\n%s takes %.0f of %.0f ops%s\n", SAFE(reply_text(backend, "name")),
           reply_number(backend, "taken"), reply_number(backend, "ops"),
           count ? ", and leaves these to the CPU:" : ".");
    for (size_t i = 0; i < count && i < MOST_SHOWN; i++) {
        const json_t *node = json_array_get(refused, i);
        printf("  %s \"%s\": %s\n", SAFE(reply_text(node, "op")), SAFE(reply_text(node, "name")),
               SAFE(reply_text(node, "reason")));
    }
    print_rest(count);
}

static void print_errors(const json_t *summary)
{
    const json_t *parts = json_object_get(summary, "parts");
    printf("\nAgainst the original, on %.0f real and %.0f made-up inputs:\n",
           reply_number(summary, "real_samples"), reply_number(summary, "synthetic_samples"));
    printf("%10s %10s %10s  %s\n", "error", "budget", "cosine", "part");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        printf("%10s %10s %10.6f  %s\n", FIGURE(100 * reply_number(part, "error"), "%"),
               FIGURE(100 * reply_number(part, "budget"), "%"), reply_number(part, "cosine"),
               SAFE(reply_text(part, "name")));
    }
}

static void print_summary(const char *output, const json_t *summary)
{
    printf("Wrote %s: %.0f nodes, %.0f bytes\n", SAFE(output), reply_number(summary, "nodes"),
           reply_number(summary, "bytes"));
    print_ports(summary, "inputs", "input");
    print_ports(summary, "outputs", "output");
    print_rewrites(json_object_get(summary, "rewrites"));
    if (json_is_object(json_object_get(summary, "quantization")))
        print_quantization(json_object_get(summary, "quantization"));
    if (json_is_object(json_object_get(summary, "backend")))
        print_backend(json_object_get(summary, "backend"));
    print_errors(summary);
    const json_t *truth = json_object_get(summary, "truth");
    if (json_is_object(truth))
        printf("\nOn %.0f labelled samples, its %s is %.4g%%, and the original's is %.4g%%.\n",
               reply_number(truth, "samples"), reply_text(truth, "measure"),
               100 * reply_number(truth, "exported"), 100 * reply_number(truth, "original"));
}

static deputy_status export_model(model *m, const char *output)
{
    TRY(model_load_inputs(m, STAND_IN_ZEROS));
    if (m->least)
        return fail(DEPUTY_INVALID,
                    "an exported model has fixed shapes, so --shape takes no range");
    TRY(model_check_variety(m));
    deputy_options *given = NULL;
    char *text = NULL;
    json_t *summary = NULL;
    TRY(arguments_options(m->call, NULL, &given));
    deputy_status status = library_call(
        deputy_export(m->call->operands[0], given, m->first, m->input_count, output, &text));
    deputy_options_destroy(given);
    TRY(status);
    TRY(reply_parse(text, &summary));
    if (flag_text(m->call, "json"))
        return terminal_print_json(summary);
    print_summary(output, summary);
    json_decref(summary);
    return DEPUTY_OK;
}

static deputy_status export(command_line *call)
{
    const char *output = flag_text(call, "output");
    if (!output)
        return fail(DEPUTY_INVALID, "--output FILE is missing; see `deputy export --help`");
    TRY(terminal_check_writable(output));
    TRY(labels_check(call));
    model m;
    deputy_status status = model_open(call, NULL, DEPUTY_HOST_ALONE, &m);
    if (status == DEPUTY_OK)
        status = export_model(&m, output);
    model_close(&m);
    return status;
}

const command export_command = {
    .name = "export",
    .operands = {"MODEL"},
    .summary = "Write a translated, rewritten or quantised model as a plain file",
    .description =
        "Writes a model that needs no Deputy, with the same inputs and outputs, and with "
        "fixed shapes. The new model is first run and compared with the old one. Unless "
        "it passes, nothing is written, and the exit status is 1.",
    .flags = {{"output", "FILE", "Where to write it. The suffix is .tflite or .onnx"},
              SHAPE_FLAG,
              INPUT_FLAG,
              {.name = "samples"},
              {.name = "quantize"},
              {.name = "backends"},
              {.name = "signature"},
              {.name = "max_error"},
              JSON_FLAG},
    .examples = {"model.tflite --output model.onnx",
                 "model.onnx --output model.tflite --shape 1x3x320x320 --samples photos/",
                 "model.onnx --output model.tflite --quantize int8 --samples photos/"},
    .takes_options = true,
    .run = export,
};
