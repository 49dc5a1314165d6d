/* Turns a file (.npy, .npz, an image or WAV) into one input of a model. See docs/files.md. */
#ifndef DEPUTY_FILES_INPUT_H
#define DEPUTY_FILES_INPUT_H

#include "base/words.h"

#include <deputy/backend.h>

/* How pixels become real numbers: (pixel - mean) / std. NaN means the default. */
typedef struct pixel_scale {
    per_channel mean, std;
} pixel_scale;

typedef struct input_request {
    const deputy_tensor *tensor; /* Where its shape is open, the file decides. */
    pixel_scale scale;
    uint32_t position; /* Among the model's inputs, for an .npz. */
    bool shares_file;  /* The model's other inputs come from the same .npz. */
} input_request;

/* The caller frees the buffer's data. */
MUST_CHECK deputy_status input_read(const char *path, const input_request *request,
                                    deputy_buffer *out);
MUST_CHECK deputy_status input_parse(const void *data, size_t bytes, const input_request *request,
                                     deputy_buffer *out);

#endif
