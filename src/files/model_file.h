/* Tells the two model formats from each other, and from whatever else may be offered as a model. */
#ifndef DEPUTY_FILES_MODEL_FILE_H
#define DEPUTY_FILES_MODEL_FILE_H

#include "base/status.h"

/* DEPUTY_INVALID says what `name` is instead: empty, truncated, an HTML page... Only the outline
 * is looked at, so the host must still verify the model. */
MUST_CHECK deputy_status model_file_recognize(const char *name, const void *data, size_t bytes,
                                              deputy_format *out);

/* The name that a .tflite file gives a tensor, or "". It lies in the data. */
const char *model_file_tensor_name(const void *data, size_t bytes, uint32_t subgraph,
                                   uint32_t tensor);

#endif
