/* The native methods of dev.deputy.Native that every platform has. */
#include "java.h"

#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdlib.h>
#include <string.h>

/* An external delegate's two functions. */
void *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                    void (*report)(const char *message));
void tflite_plugin_destroy_delegate(void *delegate);

/* Takes `text`, which a call with this status has given. */
static jbyteArray give_text(JNIEnv *env, jclass native, deputy_status status, char *text)
{
    jbyteArray bytes = java_check(env, native, status) ? java_copy_out(env, text) : NULL;
    deputy_free(text);
    return bytes;
}

/* ---- Options ---- */

typedef struct given {
    char *bytes;
    char **keys, **values;
    size_t count;
    deputy_options *options;
} given;

static void free_given(given *g)
{
    deputy_options_destroy(g->options);
    free(g->keys);
    free(g->bytes);
}

/* False once an exception is on its way. The caller frees `out` in any case. */
static bool read_given(JNIEnv *env, jclass native, jbyteArray encoded, given *out)
{
    *out = (given){.bytes = java_copy_in(env, encoded)};
    if (!out->bytes)
        return false;
    size_t length = (size_t)(*env)->GetArrayLength(env, encoded);
    size_t room = length / 2 + 1; /* An option has two NULs at least. */
    out->keys = calloc(2 * room, sizeof *out->keys);
    if (!out->keys) {
        java_throw(env, "java/lang/OutOfMemoryError", "no memory for the options");
        return false;
    }
    out->values = out->keys + room;
    deputy_status status = deputy_options_create(&out->options);
    for (char *key = out->bytes; status == DEPUTY_OK && key < out->bytes + length; out->count++) {
        char *value = key + strlen(key) + 1;
        out->keys[out->count] = key;
        out->values[out->count] = value;
        status = deputy_options_set(out->options, key, value);
        key = value + strlen(value) + 1;
    }
    return java_check(env, native, status);
}

/* Some mistakes show only once all the options are seen together. */
static bool read_whole(JNIEnv *env, jclass native, jbyteArray encoded, given *out)
{
    deputy_options *resolved = NULL;
    bool is_sound = read_given(env, native, encoded, out) &&
                    java_check(env, native, deputy_options_resolve(out->options, &resolved));
    deputy_options_destroy(resolved);
    return is_sound;
}

METHOD(void, checkOptions, JAVA, jbyteArray options)
{
    given g;
    read_whole(env, native, options, &g);
    free_given(&g);
}

/* ---- The process ---- */

METHOD(jbyteArray, version, JAVA)
{
    return java_copy_out(env, deputy_version());
}

METHOD(jbyteArray, libraryPath, JAVA)
{
    Dl_info library;
    return java_copy_out(env,
                         dladdr(deputy_version(), &library) ? library.dli_fname : "libdeputy.so");
}

METHOD(jbyteArray, listBackends, JAVA, jbyteArray options)
{
    given g;
    char *text = NULL;
    jbyteArray list = NULL;
    if (read_given(env, native, options, &g)) {
        deputy_status status = deputy_list_backends(g.options, &text);
        list = give_text(env, native, status, text);
    }
    free_given(&g);
    return list;
}

METHOD(void, doctor, JAVA, jbyteArray options, jbyteArray file)
{
    given g;
    char *path = read_given(env, native, options, &g) ? java_copy_in(env, file) : NULL;
    if (path)
        java_check(env, native, deputy_doctor(g.options, path, NULL, NULL));
    free(path);
    free_given(&g);
}

METHOD(void, pushTemperature, JAVA, jbyteArray zone, jdouble celsius)
{
    char *name = java_copy_in(env, zone);
    if (name)
        java_check(env, native, deputy_push_temperature(name, celsius));
    free(name);
}

METHOD(void, pushThermalHeadroom, JAVA, jdouble headroom)
{
    java_check(env, native, deputy_push_thermal_headroom(headroom));
}

METHOD(void, pushBattery, JAVA, jdouble percent, jboolean charging)
{
    java_check(env, native, deputy_push_battery(percent, charging));
}

/* ---- The hosts ---- */

static void leave_to_exception(const char *message)
{
    (void)message;
}

METHOD(jlong, createDelegate, JAVA, jbyteArray options)
{
    given g;
    void *delegate = NULL;
    if (read_whole(env, native, options, &g)) {
        delegate = tflite_plugin_create_delegate(g.keys, g.values, g.count, leave_to_exception);
        java_check(env, native, delegate ? DEPUTY_OK : DEPUTY_FAILED);
    }
    free_given(&g);
    return (intptr_t)delegate;
}

METHOD(void, destroyDelegate, JAVA, jlong delegate)
{
    (void)env;
    tflite_plugin_destroy_delegate(java_pointer(delegate));
}

METHOD(jint, delegateSession, JAVA, jlong delegate)
{
    (void)env;
    return deputy_delegate_session(java_pointer(delegate));
}

/* The Java API has no SetEpDynamicOptions, so the call is made here, with the API's own handles. */
METHOD(jint, providerSession, JAVA, jobject host_session, jclass host_runtime)
{
    jfieldID api_field = (*env)->GetStaticFieldID(env, host_runtime, "ortApiHandle", "J");
    jfieldID session_field =
        api_field ? (*env)->GetFieldID(env, (*env)->GetObjectClass(env, host_session),
                                       "nativeHandle", "J")
                  : NULL;
    if (!session_field)
        return 0;
    const OrtApi *api = java_pointer((*env)->GetStaticLongField(env, host_runtime, api_field));
    OrtSession *session = java_pointer((*env)->GetLongField(env, host_session, session_field));
    /* Another provider may object to the key after Deputy has answered. */
    api->ReleaseStatus(api->SetEpDynamicOptions(session, (const char *[]){"deputy.identify"},
                                                (const char *[]){"1"}, 1));
    return deputy_provider_session();
}

/* ---- Sessions. Java has only their numbers, so nothing that it does can outlive one. ---- */

/* NULL once an exception is on its way. */
static deputy_session *find(JNIEnv *env, jclass native, jint number)
{
    deputy_session *session = NULL;
    java_check(env, native, deputy_session_find(number, &session));
    return session;
}

METHOD(jbyteArray, report, JAVA, jint number, jint form)
{
    deputy_session *session = find(env, native, number);
    if (!session)
        return NULL;
    char *text = NULL;
    deputy_status status = deputy_session_report(session, (deputy_form)form, &text);
    jbyteArray report = give_text(env, native, status, text);
    deputy_session_release(session);
    return report;
}

METHOD(jbyteArray, metrics, JAVA, jint number)
{
    deputy_session *session = find(env, native, number);
    if (!session)
        return NULL;
    char *text = NULL;
    deputy_status status = deputy_session_metrics(session, &text);
    jbyteArray metrics = give_text(env, native, status, text);
    deputy_session_release(session);
    return metrics;
}

METHOD(jboolean, await, JAVA, jint number, jint milliseconds)
{
    deputy_session *session = find(env, native, number);
    deputy_status status = session ? deputy_session_wait(session, milliseconds) : DEPUTY_TIMEOUT;
    bool is_tuned = status != DEPUTY_TIMEOUT && java_check(env, native, status);
    deputy_session_release(session);
    return is_tuned;
}

METHOD(void, reconfigure, JAVA, jint number, jbyteArray changes)
{
    given g;
    deputy_session *session =
        read_given(env, native, changes, &g) ? find(env, native, number) : NULL;
    if (session)
        java_check(env, native, deputy_session_reconfigure(session, g.options));
    deputy_session_release(session);
    free_given(&g);
}

METHOD(void, checkLimits, JAVA, jint number)
{
    deputy_session *session = find(env, native, number);
    if (session)
        java_check(env, native, deputy_session_check_limits(session));
    deputy_session_release(session);
}

METHOD(void, saveBundle, JAVA, jint number, jbyteArray file)
{
    char *path = java_copy_in(env, file);
    deputy_session *session = path ? find(env, native, number) : NULL;
    if (session)
        java_check(env, native, deputy_session_save_bundle(session, path));
    deputy_session_release(session);
    free(path);
}

/* ---- Memory ---- */

METHOD(jlong, createMemory, JAVA, jint bytes)
{
    deputy_memory *memory = NULL;
    java_check(env, native, deputy_memory_create((size_t)bytes, &memory));
    return (intptr_t)memory;
}

METHOD(jobject, memoryBuffer, JAVA, jlong memory, jint bytes)
{
    return (*env)->NewDirectByteBuffer(env, deputy_memory_data(java_pointer(memory)), bytes);
}

METHOD(void, freeMemory, JAVA, jlong memory)
{
    (void)env;
    deputy_memory_free(java_pointer(memory));
}
