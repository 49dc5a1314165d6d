/* Deputy for applications: open a .tflite or .onnx model, run it, and ask what ran where and why.
 *
 * Rules for every function, unless its comment says otherwise:
 * - It may be called from any thread, at the same time as any other, until its handle is closed.
 * - Arguments are borrowed for the call. Text that it gives back is freed with deputy_free.
 * - On failure it leaves a message for deputy_message, and sets `out` handles and texts to NULL.
 * - A timeout is in milliseconds: 0 does not wait, and DEPUTY_FOREVER has no limit.
 * - Whatever closes, releases or frees takes NULL. A forked child must open its own models. */
#ifndef DEPUTY_DEPUTY_H
#define DEPUTY_DEPUTY_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DEPUTY_FOREVER (-1)

/* ---- The library ---------------------------------------------------------------------------- */

/* These three give text that is never freed. */
DEPUTY_EXPORT const char *deputy_version(void);
DEPUTY_EXPORT const char *deputy_status_name(deputy_status status);
DEPUTY_EXPORT const char *deputy_type_name(deputy_type type);

/* Why this thread's latest failed call failed. Valid until the thread calls Deputy again. */
DEPUTY_EXPORT const char *deputy_message(void);

/* Gets one line at a time, on any thread, and must not call Deputy. */
typedef void deputy_log_callback(void *user, deputy_log_level level, const char *line);
/* For the whole process; NULL goes back to stderr. On return the old one is no longer running. */
DEPUTY_EXPORT void deputy_set_log_callback(deputy_log_callback *callback, void *user);

/* Frees text and outputs that Deputy allocated. */
DEPUTY_EXPORT void deputy_free(void *data);

/* ---- Options -------------------------------------------------------------------------------- */

/* Keys and values. While one thread sets them, no other may use them. Wherever a function takes
 * options it copies them, and NULL stands for none. */
typedef struct deputy_options deputy_options;

DEPUTY_EXPORT deputy_status deputy_options_create(deputy_options **out);
DEPUTY_EXPORT void deputy_options_destroy(deputy_options *options);
/* Checks the key and the value. The environment overrides what is set, and not what is forced. */
DEPUTY_EXPORT deputy_status deputy_options_set(deputy_options *options, const char *key,
                                               const char *value);
DEPUTY_EXPORT deputy_status deputy_options_force(deputy_options *options, const char *key,
                                                 const char *value);
/* The value, or NULL if there is none. It is valid until the options are changed or destroyed. */
DEPUTY_EXPORT const char *deputy_options_get(const deputy_options *options, const char *key);
/* New options with every value that would be in force, once the defaults, the config file and the
 * environment have had their say. Paths are absolute. */
DEPUTY_EXPORT deputy_status deputy_options_resolve(const deputy_options *options,
                                                   deputy_options **out);

typedef enum deputy_option_kind {
    DEPUTY_OPTION_VALUE = 0,
    DEPUTY_OPTION_SWITCH = 1, /* True or false. */
    DEPUTY_OPTION_LIST = 2,   /* Items that commas separate. */
} deputy_option_kind;

/* For a program that offers Deputy's options to its own users. The texts are never freed. */
typedef struct deputy_option_info {
    const char *key;
    deputy_option_kind kind;
    const char *values; /* "a|b" for a choice, or a word such as "FILE". NULL for a switch. */
    const char *help;
    const char *initial; /* The default, or NULL if it is not a fixed one. */
} deputy_option_info;

/* Describes each option in turn, from 0, and gives DEPUTY_NOT_FOUND after the last. */
DEPUTY_EXPORT deputy_status deputy_option_describe(size_t index, deputy_option_info *out);

/* ---- Sessions ------------------------------------------------------------------------------- */

/* Deputy's side of one loaded model, whether deputy_model_open loaded it or the application
 * attached Deputy to its own LiteRT or ONNX Runtime. */
typedef struct deputy_session deputy_session;

typedef enum deputy_form {
    DEPUTY_AS_JSON = 0,
    DEPUTY_AS_TEXT = 1,
    DEPUTY_AS_HTML = 2,
    DEPUTY_AS_INSPECTION = 3, /* Text: the ports, the ops and each target's coverage. */
} deputy_form;

/* Sessions are numbered from 1, as in the %n of a report's path. These two give the number, or 0,
 * to an application with its own host: the first for a TfLiteDelegate of Deputy's, and the second
 * for the ONNX Runtime session on which this thread has just called SetEpDynamicOptions with the
 * key "deputy.identify". */
DEPUTY_EXPORT int deputy_delegate_session(void *delegate);
DEPUTY_EXPORT int deputy_provider_session(void);

/* For a language binding whose ONNX Runtime can disable optimisers outside its session options, as
 * Python's does. The thread that creates a session calls `query`, which may write their names, with
 * semicolons between, into the empty text `out_names`. NULL ends the calls. */
typedef void (*deputy_optimizer_query)(char *out_names, size_t size);
DEPUTY_EXPORT void deputy_provider_set_optimizer_query(deputy_optimizer_query query);

/* Says how many sessions have a model in a host now. It writes the numbers of at most `room` of
 * them, the newest first. */
DEPUTY_EXPORT size_t deputy_session_list(int *out_numbers, size_t room);
/* A new reference, or DEPUTY_NOT_FOUND if the session is gone. It may outlive the host's model. */
DEPUTY_EXPORT deputy_status deputy_session_find(int number, deputy_session **out);
DEPUTY_EXPORT void deputy_session_release(deputy_session *session);

/* The plan, each node's reason and time, the events and the counters. */
DEPUTY_EXPORT deputy_status deputy_session_report(deputy_session *session, deputy_form form,
                                                  char **out);
/* As deputy_options_resolve, for the values that are in force in the session. */
DEPUTY_EXPORT deputy_status deputy_session_options(deputy_session *session, deputy_options **out);
/* Asks each backend which nodes it accepts, for the report, and tunes nothing. */
DEPUTY_EXPORT deputy_status deputy_session_inspect(deputy_session *session);
/* In Prometheus's text format. */
DEPUTY_EXPORT deputy_status deputy_session_metrics(deputy_session *session, char **out);
/* What the tuner is doing, cut to fit; "" when it is idle. */
DEPUTY_EXPORT void deputy_session_progress(deputy_session *session, char *out, size_t size);
/* DEPUTY_TIMEOUT while something is still being tuned or loaded. Tuning starts at the first run. */
DEPUTY_EXPORT deputy_status deputy_session_wait(deputy_session *session, int timeout_ms);
/* DEPUTY_LIMIT_MISSED, saying which and by how much, unless the plans in use keep every limit. */
DEPUTY_EXPORT deputy_status deputy_session_check_limits(deputy_session *session);
/* Writes the plans in use and their compiled slices, for the `bundle` option. */
DEPUTY_EXPORT deputy_status deputy_session_save_bundle(deputy_session *session, const char *path);
/* Puts `changes` over the options given so far and plans again, dropping no call. If they are
 * wrong, or cannot change in a running session, the old ones stand. */
DEPUTY_EXPORT deputy_status deputy_session_reconfigure(deputy_session *session,
                                                       const deputy_options *changes);

/* Readings for every session's governor, where the platform has its own interface to them. Each
 * holds until it is replaced, or taken back with NaN, and takes the place of the system's own. */
DEPUTY_EXPORT deputy_status deputy_push_temperature(const char *zone_name, double celsius);
DEPUTY_EXPORT deputy_status deputy_push_battery(double percent, bool charging);
/* The heat of the whole device, on Android's scale: 0 is cool, and 1 is severe throttling. */
DEPUTY_EXPORT deputy_status deputy_push_thermal_headroom(double headroom);

/* ---- Models --------------------------------------------------------------------------------- */

/* A model loaded in its host, which its content chooses: LiteRT or ONNX Runtime. */
typedef struct deputy_model deputy_model;

enum deputy_open_flags {
    DEPUTY_HOST_ALONE = 1 << 0, /* Leave Deputy out, to compare with. The model has no session. */
};

DEPUTY_EXPORT deputy_status deputy_model_open(const char *path, const deputy_options *options,
                                              uint32_t flags, deputy_model **out);
/* The bytes are copied. */
DEPUTY_EXPORT deputy_status deputy_model_open_memory(const void *data, size_t bytes,
                                                     const deputy_options *options, uint32_t flags,
                                                     deputy_model **out);
/* Another signature of an open TFLite model, as a model of its own. The two share the file's bytes
 * and the session, but no variables, and either may be closed first. */
DEPUTY_EXPORT deputy_status deputy_model_open_signature(deputy_model *model, const char *name,
                                                        deputy_model **out);
/* Always closes, and joins the model's threads. No other call on the model may be under way.
 * Requests that have started finish. If any had not, they and this call give DEPUTY_CANCELLED. */
DEPUTY_EXPORT deputy_status deputy_model_close(deputy_model *model);

/* A new reference to the session of the version that is serving. */
DEPUTY_EXPORT deputy_status deputy_model_session(deputy_model *model, deputy_session **out);

/* An input or an output. Its pointers are valid until the model is closed. */
typedef struct deputy_port {
    const char *name;
    deputy_type type;
    deputy_shape shape;    /* For the next run, as far as it is known. */
    deputy_shape declared; /* As the model has it, with DEPUTY_OPEN where it may vary. */
    deputy_quantization quantization;
    size_t bytes; /* 0 while `shape` is open. */
} deputy_port;

DEPUTY_EXPORT deputy_format deputy_model_format(const deputy_model *model);
DEPUTY_EXPORT size_t deputy_model_input_count(const deputy_model *model);
DEPUTY_EXPORT size_t deputy_model_output_count(const deputy_model *model);
DEPUTY_EXPORT deputy_status deputy_model_input(deputy_model *model, size_t index, deputy_port *out);
DEPUTY_EXPORT deputy_status deputy_model_output(deputy_model *model, size_t index,
                                                deputy_port *out);
/* Sets the shape of one input for buffers that carry none, and with it whichever outputs' shapes
 * the host can tell before a run. */
DEPUTY_EXPORT deputy_status deputy_model_set_shape(deputy_model *model, size_t input,
                                                   const deputy_shape *shape);

/* Takes a buffer for each input and each output, in order.
 * - An input whose shape has rank 0 takes its port's. Its `bytes` must be what that shape needs.
 * - An output's `bytes` is the room at its `data`. With NULL and 0 there, Deputy allocates it, for
 *   deputy_free. On success its `bytes` and `shape` are those of the answer. */
DEPUTY_EXPORT deputy_status deputy_model_run(deputy_model *model, const deputy_buffer *inputs,
                                             size_t input_count, deputy_buffer *outputs,
                                             size_t output_count);

/* Plans ahead for every shape from `least` to `most`, which have one for each input. It runs the
 * model a few dozen times, on `inputs` cut short or repeated to sizes within that range, and waits
 * for the tuning. A bundle that is saved afterwards holds the range's buckets. */
DEPUTY_EXPORT deputy_status deputy_model_plan_range(deputy_model *model,
                                                    const deputy_buffer *inputs,
                                                    const deputy_shape *least,
                                                    const deputy_shape *most, size_t input_count,
                                                    int timeout_ms);

/* For the runs that start or are submitted from now on. On a device that models share, the higher
 * priority (-8 to 8, at first 0) goes first, and then the earlier deadline. A run that the queue
 * would make late takes the next best plan. `deadline_ms` counts from the call; 0 sets none. */
DEPUTY_EXPORT deputy_status deputy_model_set_urgency(deputy_model *model, int priority,
                                                     double deadline_ms);

/* Loads a new version, with `changes` over the options in force, tries it on `inputs`, waits for
 * its tuning, and swaps it in between runs. Other threads' runs go on meanwhile. Its ports must be
 * the same. After any failure the old version is still serving, and it also comes back if one of
 * the new version's first runs fails. DEPUTY_BUSY during another update. */
DEPUTY_EXPORT deputy_status deputy_model_update(deputy_model *model, const char *path,
                                                const deputy_options *changes,
                                                const deputy_buffer *inputs, size_t input_count,
                                                int timeout_ms);
/* The version that is serving: 1 at first, and one more for each update that succeeds. */
DEPUTY_EXPORT int deputy_model_version(deputy_model *model);

/* How far one model's output is from another's, dequantised and pooled over runs. Zero it first. */
typedef struct deputy_difference {
    double error; /* Relative L2. */
    double cosine;
    double max_abs; /* Infinite, like `error`, once a shape, a NaN or an infinity has differed. */
    double sums[4]; /* Deputy's own. */
} deputy_difference;

/* Adds one run's answers for the output `port`, and brings the figures up to date. */
DEPUTY_EXPORT deputy_status deputy_difference_add(deputy_difference *sum, const deputy_port *port,
                                                  const deputy_buffer *got,
                                                  const deputy_buffer *wanted);
/* The error that Deputy holds to a budget. It is at least `error`, and also shows what that hides:
 * small channels, a spread around a large offset, and a top class that has clearly changed. */
DEPUTY_EXPORT double deputy_difference_judged(const deputy_difference *sum);

/* ---- Asynchronous runs ---------------------------------------------------------------------- */

/* One run on a thread of the model's. It stays valid until released, even past the model's end. */
typedef struct deputy_request deputy_request;

/* As deputy_model_run, but returns at once. The inputs' data, the `outputs` array and its data are
 * Deputy's until the request finishes. A model's requests finish in the order of submission. */
DEPUTY_EXPORT deputy_status deputy_model_submit(deputy_model *model, const deputy_buffer *inputs,
                                                size_t input_count, deputy_buffer *outputs,
                                                size_t output_count, deputy_request **out);
/* For poll(): readable while a request has finished and has been neither waited for nor released.
 * It is the model's: do not read or close it. */
DEPUTY_EXPORT deputy_status deputy_model_descriptor(deputy_model *model, int *out);

/* The run's own status and message, or DEPUTY_TIMEOUT if and only if it has not finished. */
DEPUTY_EXPORT deputy_status deputy_request_wait(deputy_request *request, int timeout_ms);
/* Finishes a request that has not started, at once, as DEPUTY_CANCELLED. Gives DEPUTY_BUSY for one
 * that has started and DEPUTY_INVALID for one that has finished, and leaves both as they are. */
DEPUTY_EXPORT deputy_status deputy_request_cancel(deputy_request *request);
/* The version of the model that answered it, or 0 if none has. */
DEPUTY_EXPORT int deputy_request_version(deputy_request *request);
/* Cancels it, or else waits for it to finish. */
DEPUTY_EXPORT void deputy_request_release(deputy_request *request);

/* ---- Memory --------------------------------------------------------------------------------- */

/* Memory that reaches backends without a copy. A buffer may be any part of it that starts at a
 * multiple of the backend's alignment; 4096 suits every backend. */
typedef struct deputy_memory deputy_memory;

/* Zeroed and page-aligned. */
DEPUTY_EXPORT deputy_status deputy_memory_create(size_t bytes, deputy_memory **out);
/* Maps part of a memfd or a dma-buf. The descriptor is duplicated. */
DEPUTY_EXPORT deputy_status deputy_memory_import(int descriptor, size_t offset, size_t bytes,
                                                 deputy_memory **out);
DEPUTY_EXPORT void *deputy_memory_data(const deputy_memory *memory);
/* No run or unfinished request may be using it. */
DEPUTY_EXPORT void deputy_memory_free(deputy_memory *memory);

/* One budget for the loaded plans of every open model; 0, as at first, for none. Over it, the plans
 * that have been idle longest are unloaded, and their next run loads them again. */
DEPUTY_EXPORT deputy_status deputy_set_memory_budget(size_t bytes);

/* ---- Exporting ------------------------------------------------------------------------------ */

/* Writes the model at `path` as a plain file, in the format of the suffix of `output`: .tflite or
 * .onnx. It is quantised, and fitted to a backend, if the options say so. `inputs` are as for
 * deputy_model_run, and fix the shapes. The new model is first run in its host and compared with
 * the old one, on the options' samples or on made-up inputs, and after any failure `output` is as
 * it was. `out_summary` gets JSON that says what was done, and how far off the answers are. */
DEPUTY_EXPORT deputy_status deputy_export(const char *path, const deputy_options *options,
                                          const deputy_buffer *inputs, size_t input_count,
                                          const char *output, char **out_summary);

/* ---- Stored reports, backends and the cache ------------------------------------------------- */

DEPUTY_EXPORT deputy_status deputy_report_render(const char *json, deputy_form form, char **out);
/* What moved, slowed or drifted, as text. `out_regressed` says whether a figure grew by more than
 * `threshold`, such as 0.1 for a tenth. */
DEPUTY_EXPORT deputy_status deputy_report_compare(const char *old_json, const char *new_json,
                                                  double threshold, char **out,
                                                  bool *out_regressed);

/* What is installed, usable, and why not, as JSON. It opens each backend in a worker. */
DEPUTY_EXPORT deputy_status deputy_list_backends(const deputy_options *options, char **out);
/* Tries the one backend that the options name on generated models, against cpu. The JSON says what
 * it takes and what it gets wrong: finding a fault is no failure. `cases`, comma-separated globs,
 * and `known_faults`, a file to use in place of the installed list, may be NULL. */
DEPUTY_EXPORT deputy_status deputy_conform(const deputy_options *options, const char *cases,
                                           const char *known_faults, char **out);
/* Measures that one backend, which must be a real device, and gives its profile for `sim`. */
DEPUTY_EXPORT deputy_status deputy_profile(const deputy_options *options, char **out);
/* Is told of each step before it starts, on the calling thread. */
typedef void deputy_doctor_callback(void *user, const char *step);
/* Tries every device, or those that the options name, and writes the file of `deputy doctor` to
 * `path`. It may take minutes, and finding a fault is no failure. `progress` may be NULL. It kills
 * a worker, which open models may share: they then fall back for a moment. */
DEPUTY_EXPORT deputy_status deputy_doctor(const deputy_options *options, const char *path,
                                          deputy_doctor_callback *progress, void *user);
/* The entries in the options' cache, as JSON. */
DEPUTY_EXPORT deputy_status deputy_cache_list(const deputy_options *options, char **out);
DEPUTY_EXPORT deputy_status deputy_cache_clear(const deputy_options *options);

#ifdef __cplusplus
}
#endif

#endif
