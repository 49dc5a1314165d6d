/* The model that a command names, with the buffers for its runs. */
#ifndef DEPUTY_CLI_MODEL_H
#define DEPUTY_CLI_MODEL_H

#include "arguments.h"
#include "terminal.h"

#include "files/samples.h"

#define INPUT_FLAG                                                                                 \
    {                                                                                              \
        "input", "[NAME=]FILE",                                                                    \
            "An array, an image or a WAV sound. Once for each input, in order or by name"          \
    }
#define SHAPE_FLAG                                                                                 \
    {                                                                                              \
        "shape", "[NAME=]1x3x320x320",                                                             \
            "The shape of an input that the model leaves open, or a range, as in 1x8..128"         \
    }
#define JSON_FLAG                                                                                  \
    {                                                                                              \
        "json", NULL, "Print JSON"                                                                 \
    }

typedef struct model {
    command_line *call;
    deputy_model *handle;
    deputy_session *session; /* NULL for the host alone. */
    uint32_t input_count, output_count;
    deputy_tensor *inputs;  /* A shape is open until --shape or the first input settles it. */
    deputy_tensor *outputs; /* They hold the shapes and the data of the latest answer. */
    deputy_port *output_ports;
    deputy_buffer *answers;
    deputy_buffer *first;               /* Set by model_load_inputs. */
    bool made_up;                       /* `first` came from no file. */
    const deputy_tensor *sized_by_file; /* An input of which a file chose more than the batch. */
    deputy_shape *least, *most;         /* For each input. NULL unless --shape gave a range. */
    bool has_run, has_planned_range;
    pool pool;
} model;

/* `changes` is as for arguments_options. Close the model even if this fails. */
MUST_CHECK deputy_status model_open(command_line *call, const deputy_option *changes,
                                    uint32_t flags, model *out);
/* Another signature of an open model, whose inputs come from `call`. The same goes for it. */
MUST_CHECK deputy_status model_open_signature(const model *open, const char *name,
                                              command_line *call, model *out);
void model_close(model *m);

/* Opens the model, gives it to `use`, and closes it. */
MUST_CHECK deputy_status model_use(command_line *call, const deputy_option *changes,
                                   deputy_status (*use)(model *m));

/* A terminal shows the progress of the tuner during the first run, and while waiting for it. */
MUST_CHECK deputy_status model_run(model *m, const deputy_buffer *inputs);
MUST_CHECK deputy_status model_wait(const model *m);
/* Plans for the range that --shape gave, if it gave one. It does nothing the second time. */
MUST_CHECK deputy_status model_plan_range(model *m);

/* What the commands say of a session. A figure that is not known is NaN. */
typedef struct model_summary {
    char host[128], source[16];
    double threads, latency_ms, cpu_latency_ms, planned_runs, fallbacks;
    size_t nodes_off_cpu;
} model_summary;

/* `out_counters`, which may be NULL, gets the report's counters as they are. */
MUST_CHECK deputy_status model_summarize(const model *m, model_summary *out, json_t **out_counters);

/* ---- labels.c ---- */

/* Before a tuning under max_accuracy_drop: fails unless the truth fits the samples and the model.
 */
MUST_CHECK deputy_status labels_check(command_line *call);

/* ---- inputs.c ---- */

typedef enum stand_in { STAND_IN_ZEROS, STAND_IN_NOISE } stand_in;

/* Applies --shape, and sets `first`: from --input, else the first sample, else the stand-in. */
MUST_CHECK deputy_status model_load_inputs(model *m, stand_in otherwise);

typedef deputy_status sample_user(void *user, const char *name, const deputy_buffer *inputs);

/* Gives `use` at most `most` samples, fitted to the shapes of `first`, until it fails. */
MUST_CHECK deputy_status model_each_sample(const model *m, size_t most, sample_user *use,
                                           void *user);

/* ---- variety.c ---- */

/* Under quantize=int8, refuses a samples folder that cannot calibrate. Load the inputs first. */
MUST_CHECK deputy_status model_check_variety(const model *m);
/* After a run. It refuses only if no stored calibration has made up for the samples. */
MUST_CHECK deputy_status model_check_calibrated(const model *m);

#endif
