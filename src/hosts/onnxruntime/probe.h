/* The session options that have no getter, found by watching what ONNX Runtime does with a copy.
 * No probe creates a provider, or calls a function of the application's other than a custom op's.
 */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_PROBE_H
#define DEPUTY_HOSTS_ONNXRUNTIME_PROBE_H

#include "base/status.h"
#include "onnxruntime/engine.h"

#include <jansson.h>

typedef struct probe_facts {
    int threads;
    long level; /* Of graph optimisation: 0 for none and so on up, or -1 if it is not known. */
    bool saves_model, is_deterministic;
    bool chose_threads; /* The application left their number to ONNX Runtime. */
    bool shares_threads, creates_threads;
    bool lacks_arena, lacks_memory_pattern;
} probe_facts;

MUST_CHECK deputy_status probe_options(const ort_engine *e, const OrtSessionOptions *host_options,
                                       probe_facts *out);

/* Finds whether the application has registered a kernel for one of these ops in the domain. With
 * a `count` of 0, any op counts. */
MUST_CHECK deputy_status probe_kernels(const ort_engine *e, const OrtSessionOptions *host_options,
                                       const char *domain, const char *const *ops, size_t count,
                                       bool *out_registered);

/* Makes a session of the CPU provider alone, with the host's other options. Unless `optimizes`, it
 * runs the model as written. The names of the initializers for which the session takes the
 * application's values become keys of `supplied`, which must outlive the session. */
MUST_CHECK deputy_status probe_session(const ort_engine *e, const OrtSessionOptions *host_options,
                                       const void *model, size_t bytes, bool optimizes,
                                       json_t *supplied, OrtSession **out);

#endif
