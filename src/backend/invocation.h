/* One call of a backend's table, in the form that is done here or sent to a worker alike. */
#ifndef DEPUTY_BACKEND_INVOCATION_H
#define DEPUTY_BACKEND_INVOCATION_H

#include "backend/backend.h"
#include "backend/inner_calls.h"

typedef enum operation {
    INVOKE_OPEN, /* Also asks for the capabilities. */
    INVOKE_CLOSE,
    INVOKE_ACCEPT,
    INVOKE_COMPILE,
    INVOKE_LOAD,
    INVOKE_ESTIMATE,
    INVOKE_NODE_TIMES,
    INVOKE_SENSE,
    INVOKE_SAVE,
    INVOKE_SHAPES,
    INVOKE_RUN,
    INVOKE_RELEASE,
    /* These concern a worker itself, and reach no backend. */
    INVOKE_TAKE_BLOB,
    INVOKE_MAP,
    INVOKE_UNMAP,
} operation;

/* A backend's compiled slice: a pointer, which means something only in the process that made it. */
typedef void *handle;

typedef struct invocation {
    operation op;
    const backend_settings *settings; /* Only INVOKE_OPEN reads them. */
    slice_request slice;              /* Its graph is NULL where the call takes none. */
    handle compiled;                  /* Set by INVOKE_COMPILE and INVOKE_LOAD. */
    deputy_call *call;
    uint32_t input_count, output_count;
    void *blob; /* Read by INVOKE_LOAD, and set by INVOKE_SAVE. */
    size_t blob_bytes;
    /* Capabilities, verdicts, node times, readings, or the slice's cost and then the nodes'. */
    void *result;
    size_t result_bytes;
    int64_t engine_ns;
    bool follows_caller; /* The worker starts this run on its caller's core. */
    bool is_guest;       /* It tunes in a worker that also serves, and so gives way. */
    bool is_patient;     /* This run waits even for a slow call. */
} invocation;

/* Every call of a table's functions goes through this. */
MUST_CHECK deputy_status invocation_perform(instance *in, invocation *inv);
/* Checks, and tidies, what an invocation that succeeded has given back. */
MUST_CHECK deputy_status invocation_check(invocation *inv);
/* Makes a sound status and message of whatever a backend has returned. */
deputy_status invocation_status(operation op, int status);
/* "compiling" */
const char *invocation_activity(operation op);

#endif
