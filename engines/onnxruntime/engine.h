/* ONNX Runtime's C API, opened at run time. Failures are reported through the core. */
#ifndef DEPUTY_ONNXRUNTIME_ENGINE_H
#define DEPUTY_ONNXRUNTIME_ENGINE_H

#include <deputy/backend.h>
#include <private/macros.h>

#include <onnxruntime_c_api.h>

#define ORT_OLDEST_API 24 /* ONNX Runtime 1.24 */
/* How ONNX Runtime's message ends for a run that the application has terminated. */
#define ORT_TERMINATED "Exiting due to terminate flag being set to true."

/* This is in the message for a value of too high a rank. */
#define ORT_RANK_LIMIT "Deputy's limit is"

typedef struct ort_engine {
    const deputy_core *core;
    const OrtApiBase *base;
    const OrtApi *api;
    OrtEnv *env; /* The process's one environment. */
    OrtMemoryInfo *memory;
} ort_engine;

/* Uses `host_api` if it is not NULL, and else looks for the library, which `library` may name.
 * After a failure there is nothing to close. */
deputy_status ort_open(const deputy_core *core, const char *library, const void *host_api,
                       ort_engine *out);
void ort_close(ort_engine *e);

/* Turns an ONNX Runtime status into one of Deputy's, and frees it. */
deputy_status ort_check(const ort_engine *e, OrtStatus *status);

#define ORT_CALL(e, function, ...) ort_check(e, (e)->api->function(__VA_ARGS__))
#define ORT_NO_MEMORY(e) ((e)->core->fail(DEPUTY_NO_MEMORY, "out of memory"), DEPUTY_NO_MEMORY)

deputy_type ort_type_to_deputy(ONNXTensorElementDataType type); /* Or DEPUTY_TYPE_OTHER. */
ONNXTensorElementDataType ort_type_from_deputy(deputy_type type);
uint64_t ort_all_types(void); /* For deputy_capabilities' `types`. */

/* A rank that is not known comes out open, and one above DEPUTY_MAX_RANK is unsupported. */
deputy_status ort_read_shape(const ort_engine *e, const OrtTensorTypeAndShapeInfo *info,
                             deputy_shape *out);
/* A tensor's shape and data, which the value keeps. */
deputy_status ort_read_value(const ort_engine *e, const OrtValue *value, deputy_buffer *out);
/* A value that borrows the buffer. */
deputy_status ort_wrap_buffer(const ort_engine *e, deputy_type type, const deputy_buffer *buffer,
                              OrtValue **out);

#endif
