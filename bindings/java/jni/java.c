#include "java.h"

#include <stdlib.h>
#include <string.h>

bool java_check(JNIEnv *env, jclass native, deputy_status status)
{
    if (status == DEPUTY_OK)
        return true;
    jbyteArray message = java_copy_out(env, deputy_message());
    jbyteArray name = message ? java_copy_out(env, deputy_status_name(status)) : NULL;
    jmethodID fail = name ? (*env)->GetStaticMethodID(env, native, "fail", "(I[B[B)V") : NULL;
    if (fail)
        (*env)->CallStaticVoidMethod(env, native, fail, (jint)status, name, message);
    return false;
}

void java_throw(JNIEnv *env, const char *class_name, const char *ascii)
{
    jclass kind = (*env)->FindClass(env, class_name);
    if (kind)
        (*env)->ThrowNew(env, kind, ascii);
}

char *java_copy_in(JNIEnv *env, jbyteArray bytes)
{
    if ((*env)->ExceptionCheck(env))
        return NULL;
    jsize length = (*env)->GetArrayLength(env, bytes);
    char *copy = calloc((size_t)length + 1, 1);
    if (copy)
        (*env)->GetByteArrayRegion(env, bytes, 0, length, (jbyte *)copy);
    else
        java_throw(env, "java/lang/OutOfMemoryError", "no memory for an argument");
    return copy;
}

jbyteArray java_copy_out(JNIEnv *env, const char *text)
{
    jsize length = (jsize)strlen(text);
    jbyteArray bytes = (*env)->NewByteArray(env, length);
    if (bytes)
        (*env)->SetByteArrayRegion(env, bytes, 0, length, (const jbyte *)text);
    return bytes;
}
