/* What Deputy offers a backend. */
#ifndef DEPUTY_BACKEND_SERVICES_H
#define DEPUTY_BACKEND_SERVICES_H

#include <deputy/backend.h>

extern const deputy_core core_services;

/* A worker has its own list of shared memory. It sets this before it opens a backend. */
typedef bool shared_finder(const deputy_buffer *buffer, deputy_shared *out);
void services_set_shared_finder(shared_finder *finder);

/* Notes the call that this thread is handing to a backend's `run`, or NULL once that returns. */
void services_set_current_call(const deputy_call *call);

#endif
