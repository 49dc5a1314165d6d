/* Another execution provider, for the backends that run slices on one. */
#ifndef DEPUTY_ONNXRUNTIME_PROVIDER_H
#define DEPUTY_ONNXRUNTIME_PROVIDER_H

#include "onnxruntime/slice.h"

typedef struct ort_provider {
    ort_engine engine;
    /* Keys that begin with "session." or "ep." are config entries, and the rest the provider's. */
    OrtKeyValuePairs *options;
    const OrtEpDevice *device; /* NULL for a provider that is built into ONNX Runtime. */
    const char *alias;         /* Set it for a plug-in that must be registered by one name. */
    const char *library;       /* The path of a plug-in that was chosen by its library. */
    char name[64];             /* As ONNX Runtime spells it. */
    char build[40];            /* Tells one build of a plug-in's library from another. */
} ort_provider;

/* Opens the engine and copies the options. Close it even after a failure. */
deputy_status ort_provider_open(const deputy_open_arguments *arguments, ort_provider *out);
void ort_provider_close(ort_provider *p);

const char *ort_provider_get(const ort_provider *p, const char *key); /* Or NULL. */
void ort_provider_set(ort_provider *p, const char *key, const char *value);

/* These choose the provider. A plug-in that drives several devices gets the one that the option
 * "hardware" names, or else an NPU before a GPU before a CPU. The first takes what deputy_core's
 * open_library does; the second gives DEPUTY_NOT_FOUND for a name that ONNX Runtime lacks. */
deputy_status ort_provider_choose_library(ort_provider *p, const char *named, const char *in_python,
                                          const char *soname, const char *fix);
deputy_status ort_provider_choose_name(ort_provider *p, const char *name);

/* Session options with the provider in them. Unless `lenient`, a session fails rather than leave a
 * node to the CPU. The caller releases `*out`, even after a failure. */
deputy_status ort_provider_options(const ort_provider *p, int threads, bool lenient,
                                   OrtSessionOptions **out);
/* ort_compile, but with the weights in the model, where every provider can find them. */
deputy_status ort_provider_compile(const ort_provider *p, const deputy_graph *graph,
                                   OrtSessionOptions *options, ort_slice **out);

/* One Relu, for finding out whether a provider starts at all. */
extern const deputy_graph ort_trial_graph;

#endif
