/* Deputy in an application that has its own ONNX Runtime. The model takes one float32 tensor.
 * An application would link the library; this one opens it, so that any copy will do. */
#include "common.h"

#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi *ort;

static void check_ort(OrtStatus *status)
{
    if (status)
        die("ONNX Runtime", ort->GetErrorMessage(status));
}

/* All that an application adds, before it creates its session. */
static void attach_deputy(OrtEnv *env, OrtSessionOptions *options, const char *deputy_library)
{
    const OrtEpDevice *const *devices;
    size_t count;
    check_ort(ort->RegisterExecutionProviderLibrary(env, "Deputy", deputy_library));
    check_ort(ort->GetEpDevices(env, &devices, &count));
    const char *keys[] = {"planning"};
    const char *values[] = {"wait"};
    for (size_t i = 0; i < count; i++)
        if (strcmp(ort->EpDevice_EpName(devices[i]), "Deputy") == 0)
            check_ort(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1,
                                                                    keys, values, 1));
    /* Otherwise the host warns whenever it keeps a node. */
    for (size_t i = 0; i < count; i++)
        if (strcmp(ort->EpDevice_EpName(devices[i]), "CPUExecutionProvider") == 0)
            check_ort(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1,
                                                                    NULL, NULL, 0));
}

/* And this, if it wants the report. */
static deputy_session *find_deputy(OrtSession *session)
{
    const char *key = "deputy.identify";
    const char *value = "";
    deputy_session *found;
    check_ort(ort->SetEpDynamicOptions(session, &key, &value, 1));
    check(deputy_session_find(deputy_provider_session(), &found));
    return found;
}

static OrtValue *make_input(OrtSession *session, OrtAllocator *allocator)
{
    OrtTypeInfo *type;
    const OrtTensorTypeAndShapeInfo *tensor;
    int64_t dims[DEPUTY_MAX_RANK];
    size_t rank;
    size_t count = 1;
    check_ort(ort->SessionGetInputTypeInfo(session, 0, &type));
    check_ort(ort->CastTypeInfoToTensorInfo(type, &tensor));
    if (!tensor || ort->GetDimensionsCount(tensor, &rank) || rank > DEPUTY_MAX_RANK)
        die("the model", "this example needs a tensor as its input");
    check_ort(ort->GetDimensions(tensor, dims, rank));
    ort->ReleaseTypeInfo(type);
    for (size_t i = 0; i < rank; i++) {
        dims[i] = dims[i] < 0 ? 1 : dims[i];
        count *= (size_t)dims[i];
    }
    OrtValue *input;
    float *data;
    check_ort(ort->CreateTensorAsOrtValue(allocator, dims, rank,
                                          ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    check_ort(ort->GetTensorMutableData(input, (void **)&data));
    for (size_t i = 0; i < count; i++)
        data[i] = 0.5F;
    return input;
}

static void run(OrtSession *session)
{
    OrtAllocator *allocator;
    char *names[2];
    check_ort(ort->GetAllocatorWithDefaultOptions(&allocator));
    check_ort(ort->SessionGetInputName(session, 0, allocator, &names[0]));
    check_ort(ort->SessionGetOutputName(session, 0, allocator, &names[1]));
    OrtValue *input = make_input(session, allocator);
    OrtValue *output = NULL;
    float *answer;
    check_ort(ort->Run(session, NULL, (const char **)&names[0], (const OrtValue **)&input, 1,
                       (const char **)&names[1], 1, &output));
    check_ort(ort->GetTensorMutableData(output, (void **)&answer));
    printf("the first output begins with %g\n", answer[0]);
    ort->ReleaseValue(output);
    ort->ReleaseValue(input);
    allocator->Free(allocator, names[0]);
    allocator->Free(allocator, names[1]);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        die("usage", "attach_onnxruntime libonnxruntime.so libdeputy.so MODEL.onnx");
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    void *library = dlopen(argv[1], RTLD_NOW);
    const OrtApiBase *(*get_base)(void) = NULL;
    if (!library || !(*(void **)&get_base = dlsym(library, "OrtGetApiBase")))
        die("ONNX Runtime", dlerror());
    ort = get_base()->GetApi(ORT_API_VERSION);
    if (!ort)
        die("ONNX Runtime", "it is too old");

    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    check_ort(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "example", &env));
    check_ort(ort->CreateSessionOptions(&options));
    attach_deputy(env, options, argv[2]);
    check_ort(ort->CreateSession(env, argv[3], options, &session));
    run(session);
    print_plan(find_deputy(session));
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
