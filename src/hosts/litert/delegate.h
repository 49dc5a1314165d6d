/* Deputy as a classic LiteRT delegate. */
#ifndef DEPUTY_HOSTS_LITERT_DELEGATE_H
#define DEPUTY_HOSTS_LITERT_DELEGATE_H

#include "litert/tflite_abi.h"
#include "session/session.h"

/* Who holds the model's bytes. Deputy never changes those that it holds itself. */
typedef enum delegate_model {
    DELEGATE_PROGRAMS_MODEL,
    DELEGATE_COPY_OF_FILE,
    DELEGATE_COPY_OF_BUFFER,
} delegate_model;

/* A delegate for one interpreter. It retains the session. */
MUST_CHECK deputy_status delegate_create(session *s, delegate_model model, TfLiteDelegate **out);
/* The interpreter must have been destroyed first. NULL is allowed. */
void delegate_destroy(TfLiteDelegate *delegate);

/* The host turns every failure into one code of its own. This gives the delegate's latest, with its
 * message, and forgets it: DEPUTY_OK if there has been none. */
MUST_CHECK deputy_status delegate_take_failure(TfLiteDelegate *delegate);

/* The Python package and the accelerator call this before the host applies the delegate, with the
 * settings that only they can see. `settings` is what litert_read_host_settings reads. */
DEPUTY_EXPORT deputy_status deputy_delegate_follow_host(TfLiteDelegate *delegate,
                                                        const char *settings);

/* load_delegate looks for these. Each delegate that they make has a session of its own. */
DEPUTY_EXPORT tflite_plugin_create tflite_plugin_create_delegate;
DEPUTY_EXPORT tflite_plugin_destroy tflite_plugin_destroy_delegate;

#endif
