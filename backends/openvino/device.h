/* One OpenVINO device, with the properties of each of its modes. */
#ifndef DEPUTY_OPENVINO_DEVICE_H
#define DEPUTY_OPENVINO_DEVICE_H

#include "library.h"

enum { MODE_NATIVE, MODE_FLOAT, MODE_COUNT };

typedef struct device {
    openvino_library ov;
    const struct family *family;
    char name[16]; /* As OpenVINO has it: "CPU", "GPU.1". */
    int mode_count;
    /* Importing a blob takes properties only from a core, where they stay. So each mode has one. */
    ov_core_t *cores[MODE_COUNT];
    char precisions[MODE_COUNT][16]; /* As read back: "f32", "bf16". */
    bool threads_given;              /* By the user, as a property. */
    bool in_worker;
    bool reads_addresses; /* This release takes external data from memory. */
} device;

deputy_status device_open(const deputy_open_arguments *arguments, void **out_device);
void device_close(void *device);
deputy_status device_capabilities(void *device, deputy_capabilities *out);

/* Both apply the slice's mode and threads. */
deputy_status device_compile(const device *d, const deputy_slice *slice, const ov_model_t *source,
                             bool profiled, ov_compiled_model_t **out);
deputy_status device_import(const device *d, const deputy_slice *slice, const void *blob,
                            size_t bytes, ov_compiled_model_t **out);

#endif
