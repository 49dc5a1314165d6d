/* Deputy's delegate for LiteRT's CompiledModel, which takes no delegate. It does load a GPU
 * accelerator from a folder of the application's choice, and this library stands in that place. */
#include "litert/accelerator.h"

#include <deputy/types.h>

tflite_plugin_create tflite_plugin_create_delegate;
tflite_plugin_destroy tflite_plugin_destroy_delegate;
deputy_status deputy_delegate_follow_host(TfLiteDelegate *delegate, const char *settings);

/* Until it is called with NULL, the models that this thread compiles get this delegate, which must
 * outlive them. Otherwise each gets its own, with options from the environment and the config. */
DEPUTY_EXPORT void deputy_accelerator_use(TfLiteDelegate *delegate);

static _Thread_local TfLiteDelegate *lent;

void deputy_accelerator_use(TfLiteDelegate *delegate)
{
    lent = delegate;
}

static int get_hardware(void *accelerator, int *out)
{
    (void)accelerator;
    *out = LITERT_HARDWARE_GPU; /* One that calls itself an NPU is never asked. */
    return LITERT_SUCCESS;
}

/* LiteRT 2.3 keeps them under the second name. */
static const char *find_cpu_options(const litert_runtime *runtime, void *options)
{
    void *list = NULL, *text = NULL;
    if (!options || runtime->get_opaque_options(options, &list) != LITERT_SUCCESS || !list)
        return "";
    bool is_found =
        runtime->find_opaque_options_data(list, "cpu_options", &text) == LITERT_SUCCESS ||
        runtime->find_opaque_options_data(list, "xnnpack", &text) == LITERT_SUCCESS;
    return is_found && text ? text : "";
}

static int create_delegate(const litert_runtime *runtime, void *environment, void *accelerator,
                           void *options, void **out_wrapper)
{
    (void)environment, (void)accelerator;
    TfLiteDelegate *delegate = lent ? lent : tflite_plugin_create_delegate(NULL, NULL, 0, NULL);
    tflite_plugin_destroy *release = lent ? litert_keep_delegate : tflite_plugin_destroy_delegate;
    if (!delegate)
        return LITERT_RUNTIME_FAILURE;
    if (deputy_delegate_follow_host(delegate, find_cpu_options(runtime, options)) == DEPUTY_OK)
        return runtime->wrap_delegate(delegate, release, out_wrapper);
    release(delegate);
    return LITERT_RUNTIME_FAILURE;
}

DEPUTY_EXPORT const litert_accelerator LiteRtAcceleratorImpl = {
    .size = sizeof(litert_accelerator),
    .major_version = 1,
    .get_name = litert_accelerator_name,
    .get_version = litert_accelerator_version,
    .get_hardware = get_hardware,
    .compiles_itself = litert_accelerator_always_applies,
    .create_delegate = create_delegate,
};
