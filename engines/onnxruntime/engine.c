#include "onnxruntime/engine.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define ELEMENT(name) ONNX_TENSOR_ELEMENT_DATA_TYPE_##name

static const ONNXTensorElementDataType element_types[] = {
    [DEPUTY_FLOAT32] = ELEMENT(FLOAT),     [DEPUTY_FLOAT16] = ELEMENT(FLOAT16),
    [DEPUTY_BFLOAT16] = ELEMENT(BFLOAT16), [DEPUTY_FLOAT64] = ELEMENT(DOUBLE),
    [DEPUTY_INT8] = ELEMENT(INT8),         [DEPUTY_UINT8] = ELEMENT(UINT8),
    [DEPUTY_INT16] = ELEMENT(INT16),       [DEPUTY_UINT16] = ELEMENT(UINT16),
    [DEPUTY_INT32] = ELEMENT(INT32),       [DEPUTY_UINT32] = ELEMENT(UINT32),
    [DEPUTY_INT64] = ELEMENT(INT64),       [DEPUTY_UINT64] = ELEMENT(UINT64),
    [DEPUTY_BOOL] = ELEMENT(BOOL),         [DEPUTY_INT4] = ELEMENT(INT4),
    [DEPUTY_UINT4] = ELEMENT(UINT4),
};

#define TYPE_COUNT (sizeof element_types / sizeof element_types[0])

deputy_type ort_type_to_deputy(ONNXTensorElementDataType type)
{
    for (size_t i = 0; i < TYPE_COUNT; i++)
        if (element_types[i] == type)
            return (deputy_type)i;
    return DEPUTY_TYPE_OTHER;
}

ONNXTensorElementDataType ort_type_from_deputy(deputy_type type)
{
    return (size_t)type < TYPE_COUNT ? element_types[type] : ELEMENT(UNDEFINED);
}

uint64_t ort_all_types(void)
{
    uint64_t types = 0;
    for (size_t i = 0; i < TYPE_COUNT; i++)
        types |= (uint64_t)(element_types[i] != ELEMENT(UNDEFINED)) << i;
    return types;
}

/* Past "/src/file.cc:12 void Class::Method(int) const ", if the text begins with such a place. */
static const char *skip_source_place(const char *text)
{
    const char *at = text + strcspn(text, ": ");
    size_t digits = *text == '/' && *at == ':' ? strspn(at + 1, "0123456789") : 0;
    if (!digits || at[1 + digits] != ' ' || !(at = strchr(at, '(')))
        return text;
    for (int depth = 0; *at && (depth > 0 || *at != ' ' || strncmp(at, " [with", 6) == 0); at++)
        depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
    at += strncmp(at, " const ", 7) == 0 ? 6 : 0;
    return *at ? at + 1 : text;
}

/* The places in ONNX Runtime's source would crowd the cause out of a report. */
static void copy_cause(char *out, size_t size, const char *message)
{
    size_t used = 0;
    for (; *message && used + 1 < size; message++) {
        if (used == 0 || out[used - 1] == ' ')
            message = skip_source_place(message);
        if (!*message)
            break;
        out[used++] = *message == '\n' ? ' ' : *message;
    }
    while (used > 0 && out[used - 1] == ' ')
        used--;
    out[used] = '\0';
}

deputy_status ort_check(const ort_engine *e, OrtStatus *status)
{
    if (!status)
        return DEPUTY_OK;
    deputy_status code = DEPUTY_FAILED;
    switch (e->api->GetErrorCode(status)) {
    case ORT_INVALID_ARGUMENT:
    case ORT_INVALID_PROTOBUF:
    case ORT_INVALID_GRAPH:
    case ORT_NO_SUCHFILE:
        code = DEPUTY_INVALID;
        break;
    case ORT_NOT_IMPLEMENTED:
        code = DEPUTY_UNSUPPORTED;
        break;
    default:
        break;
    }
    char cause[1024];
    copy_cause(cause, sizeof cause, e->api->GetErrorMessage(status));
    if (strstr(cause, ORT_TERMINATED))
        code = DEPUTY_CANCELLED;
    /* QNN's words for a restart of the DSP, which voids every context in the process. */
    if (strstr(cause, "NPU crashed") || strstr(cause, "SSR recovery"))
        code = DEPUTY_RESET;
    e->core->fail(code, "%s", cause);
    e->api->ReleaseStatus(status);
    return code;
}

static deputy_status find_base(const deputy_core *core, const char *library, const OrtApiBase **out)
{
    void *handle = NULL;
    TRY(core->open_library(library, "onnxruntime/capi/libonnxruntime.so*", "libonnxruntime.so.1",
                           "pip install 'npu-deputy[onnxruntime]', or set onnxruntime_library",
                           &handle));
    const OrtApiBase *(*get_base)(void) = NULL;
    *(void **)&get_base = dlsym(handle, "OrtGetApiBase");
    if (!get_base) {
        core->fail(DEPUTY_UNAVAILABLE, "%s is not ONNX Runtime: it lacks OrtGetApiBase",
                   library ? library : "libonnxruntime.so");
        return DEPUTY_UNAVAILABLE;
    }
    *out = get_base();
    return DEPUTY_OK;
}

deputy_status ort_open(const deputy_core *core, const char *library, const void *host_api,
                       ort_engine *out)
{
    *out = (ort_engine){.core = core, .base = host_api};
    if (!out->base)
        TRY(find_base(core, library, &out->base));
    out->api = out->base->GetApi(ORT_OLDEST_API);
    if (!out->api)
        return core->fail(DEPUTY_UNAVAILABLE, "ONNX Runtime %s is too old: install 1.%d or later",
                          out->base->GetVersionString(), ORT_OLDEST_API);
    deputy_status status = ORT_CALL(out, CreateEnv, ORT_LOGGING_LEVEL_ERROR, "deputy", &out->env);
    if (status == DEPUTY_OK)
        status =
            ORT_CALL(out, CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault, &out->memory);
    if (status != DEPUTY_OK)
        ort_close(out);
    return status;
}

void ort_close(ort_engine *e)
{
    if (e->memory)
        e->api->ReleaseMemoryInfo(e->memory);
    if (e->env)
        e->api->ReleaseEnv(e->env);
    e->memory = NULL;
    e->env = NULL;
}

deputy_status ort_read_shape(const ort_engine *e, const OrtTensorTypeAndShapeInfo *info,
                             deputy_shape *out)
{
    *out = (deputy_shape){.rank = DEPUTY_OPEN};
    if (!e->api->TensorTypeAndShape_HasShape(info))
        return DEPUTY_OK;
    size_t rank = 0;
    TRY(ORT_CALL(e, GetDimensionsCount, info, &rank));
    if (rank > DEPUTY_MAX_RANK)
        return e->core->fail(DEPUTY_UNSUPPORTED, "a tensor has rank %zu, and " ORT_RANK_LIMIT " %d",
                             rank, DEPUTY_MAX_RANK);
    TRY(ORT_CALL(e, GetDimensions, info, out->dims, rank));
    out->rank = (int32_t)rank;
    for (size_t i = 0; i < rank; i++)
        out->dims[i] = out->dims[i] < 0 ? DEPUTY_OPEN : out->dims[i];
    return DEPUTY_OK;
}

deputy_status ort_read_value(const ort_engine *e, const OrtValue *value, deputy_buffer *out)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    TRY(ORT_CALL(e, GetTensorTypeAndShape, value, &info));
    deputy_status status = ort_read_shape(e, info, &out->shape);
    e->api->ReleaseTensorTypeAndShapeInfo(info);
    TRY(status);
    TRY(ORT_CALL(e, GetTensorSizeInBytes, value, &out->bytes));
    return ORT_CALL(e, GetTensorData, value, (const void **)&out->data);
}

deputy_status ort_wrap_buffer(const ort_engine *e, deputy_type type, const deputy_buffer *buffer,
                              OrtValue **out)
{
    if (buffer->shape.rank < 0)
        return e->core->fail(DEPUTY_INVALID, "a buffer has no shape");
    return ORT_CALL(e, CreateTensorWithDataAsOrtValue, e->memory, buffer->data, buffer->bytes,
                    buffer->shape.dims, (size_t)buffer->shape.rank, ort_type_from_deputy(type),
                    out);
}
