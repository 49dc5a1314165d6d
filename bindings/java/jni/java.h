/* What the native methods of dev.deputy.Native share. */
#ifndef DEPUTY_JNI_JAVA_H
#define DEPUTY_JNI_JAVA_H

#include <deputy/deputy.h>

#include <jni.h>

/* Opens the definition of a static native method. */
#define METHOD(result, name, ...)                                                                  \
    JNIEXPORT result JNICALL Java_dev_deputy_Native_##name(__VA_ARGS__);                           \
    JNIEXPORT result JNICALL Java_dev_deputy_Native_##name(__VA_ARGS__)
/* The parameters that each of them starts with. */
#define JAVA JNIEnv *env, __attribute__((unused)) jclass native

/* Throws, with deputy_message, unless `status` is DEPUTY_OK. Says whether it is. */
bool java_check(JNIEnv *env, jclass native, deputy_status status);
void java_throw(JNIEnv *env, const char *class_name, const char *ascii);

/* A copy for free(), with one more NUL at its end. NULL once an exception is on its way. */
char *java_copy_in(JNIEnv *env, jbyteArray bytes);
jbyteArray java_copy_out(JNIEnv *env, const char *text);

static inline void *java_pointer(jlong handle)
{
    return (void *)(intptr_t)handle; // NOLINT(performance-no-int-to-ptr)
}

#endif
