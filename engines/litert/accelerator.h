/* How libLiteRt.so, from 2.3 on, is given a delegate: through the table of an accelerator. */
#ifndef DEPUTY_LITERT_ACCELERATOR_H
#define DEPUTY_LITERT_ACCELERATOR_H

#include "litert/tflite_abi.h"

enum { LITERT_HARDWARE_CPU = 1, LITERT_HARDWARE_GPU = 2 };
enum { LITERT_SUCCESS = 0, LITERT_RUNTIME_FAILURE = 3 };

/* The start of the functions that the library offers an accelerator. */
typedef struct litert_runtime {
    uint16_t header[4];
    void *unused[9];
    int (*get_opaque_options)(void *options, void **out_list);
    int (*find_opaque_options_data)(void *list, const char *name, void **out_text);
    void *more_unused[6];
    /* `release` is called with the delegate when its model goes, or fails to compile. */
    int (*wrap_delegate)(TfLiteDelegate *delegate, void (*release)(TfLiteDelegate *),
                         void **out_wrapper);
    int (*unwrap_delegate)(void *wrapper, TfLiteDelegate **out_delegate);
} litert_runtime;

/* A NULL wrapper means that the accelerator has nothing to add to this model. */
typedef int litert_create_delegate(const litert_runtime *runtime, void *environment,
                                   void *accelerator, void *options, void **out_wrapper);

typedef struct litert_accelerator {
    uint16_t size, major_version, minor_version, reserved;
    int (*get_name)(void *accelerator, const char **out);
    int (*get_version)(void *accelerator, int out[3]);
    int (*get_hardware)(void *accelerator, int *out);
    /* An accelerator that says no is applied whatever hardware has been asked for. */
    int (*compiles_itself)(void *accelerator, bool *out);
    litert_create_delegate *create_delegate;
    void *metrics_calls[2];
    void *buffer_calls[6];
    int buffer_settings[22];
} litert_accelerator;

/* What every accelerator of Deputy's says of itself. */
int litert_accelerator_name(void *accelerator, const char **out);
int litert_accelerator_version(void *accelerator, int out[3]);
int litert_accelerator_always_applies(void *accelerator, bool *out);
void litert_keep_delegate(TfLiteDelegate *delegate); /* The `release` of one that is only lent. */

#if UINTPTR_MAX == UINT64_MAX
_Static_assert(offsetof(litert_runtime, wrap_delegate) == 144, "litert_runtime");
_Static_assert(sizeof(litert_accelerator) == 200, "litert_accelerator");
#endif

#endif
