/* Writing a .tflite file that is to be used without Deputy. */
#ifndef DEPUTY_FORMAT_TFLITE_WRITE_H
#define DEPUTY_FORMAT_TFLITE_WRITE_H

#include "format/format.h"

typedef struct tflite_signature {
    const char *name;
    const char *const *aliases; /* What it calls each input, and then each output. */
} tflite_signature;

/* Writes as tflite_format does, but with the tensors' own names. `signature` may be NULL. */
MUST_CHECK deputy_status tflite_write_with_names(const deputy_graph *view,
                                                 const tflite_signature *signature,
                                                 void **out_model, size_t *out_bytes);

#endif
