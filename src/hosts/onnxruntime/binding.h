/* What a language binding says about the session that its thread is creating. The program's session
 * options cannot carry it, since they may be used again, and nothing can be taken out of them. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_BINDING_H
#define DEPUTY_HOSTS_ONNXRUNTIME_BINDING_H

#include "onnxruntime/engine.h"
#include "options/options.h"

typedef struct binding {
    const deputy_options *given; /* The `ep.deputy.` entries override these. NULL for no binding. */
    bool is_idle;                /* An earlier try has failed, so the provider must do nothing. */
    /* The program's own session options. A provider that Python chooses by its name is shown only a
     * copy, which lacks their custom ops. */
    const OrtSessionOptions *host_options;
    int session; /* The number of the latest that was created, or 0. */
} binding;

binding *binding_of_thread(void);

/* Holds, and borrows `given`, until this thread calls it with NULL. Meanwhile RegisterCustomOps
 * attaches nothing, and only sets `host_options`. Returns the `session` of the binding that ends.
 */
DEPUTY_EXPORT int deputy_provider_bind(const deputy_options *given, bool is_idle);

#endif
