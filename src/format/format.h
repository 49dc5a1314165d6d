/* A model format's name and writer. op_info.h tells what its nodes mean. */
#ifndef DEPUTY_FORMAT_FORMAT_H
#define DEPUTY_FORMAT_FORMAT_H

#include "base/status.h"

#include <deputy/backend.h>

typedef struct model_format {
    const char *name;   /* "tflite", which is also the suffix of its files. */
    const char *engine; /* The kind of backend that offers its CPU engine to the other format. */
    /* As deputy_core's write_model. */
    deputy_status (*write)(const deputy_graph *view, void **out_model, size_t *out_bytes);
    /* As deputy_core's write_light_model. */
    deputy_status (*write_light)(const deputy_graph *view, const deputy_location *locations,
                                 void **out_model, size_t *out_bytes);
} model_format;

extern const model_format tflite_format;
extern const model_format onnx_format;

static inline const model_format *format_of(deputy_format format)
{
    return format == DEPUTY_TFLITE ? &tflite_format : &onnx_format;
}

static inline deputy_format format_other(deputy_format format)
{
    return format == DEPUTY_TFLITE ? DEPUTY_ONNX : DEPUTY_TFLITE;
}

#endif
