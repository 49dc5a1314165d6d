/* From the host's session options to a session of Deputy's. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_SETTINGS_H
#define DEPUTY_HOSTS_ONNXRUNTIME_SETTINGS_H

#include "onnxruntime/engine.h"
#include "session/session.h"

#define ATTACHED_SESSION_KEY "deputy.session" /* A config entry with a session's number. */

/* What the application has asked of the host. */
typedef struct host_settings {
    OrtSessionOptions *options; /* A copy of the application's, for probes. */
    int threads;
    const char *refusal; /* Why every node must stay with the host, or NULL. */
    bool is_ort_format;  /* The model is said to be in ORT format, which has no external data. */
    bool packs_weights; /* The host's kernels keep copies of their weights, in their own layouts. */
    /* The host's own domains in which the application has registered kernels, and then NULL. */
    const char *custom_domains[4];
} host_settings;

/* Gives the session that is attached to the host's options, or else a new one from their entries.
 * `out` starts zeroed, and the caller clears it even after a failure. */
MUST_CHECK deputy_status settings_read(const ort_engine *e, const OrtSessionOptions *host_options,
                                       host_settings *out, session **out_session);
void settings_clear(const ort_engine *e, host_settings *settings);

#endif
