/* The models that a backend is tried on. To add one, add a row. */
#ifndef DEPUTY_PROBE_CASES_H
#define DEPUTY_PROBE_CASES_H

#include "probe/model_text.h"

enum case_types {
    F32 = 1 << DEPUTY_FLOAT32,
    F16 = 1 << DEPUTY_FLOAT16,
    I8 = 1 << DEPUTY_INT8,
    U8 = 1 << DEPUTY_UINT8,
    I16 = 1 << DEPUTY_INT16,
    U16 = 1 << DEPUTY_UINT16,
    I32 = 1 << DEPUTY_INT32, /* These two are never quantised, so their operands name them. */
    I64 = 1 << DEPUTY_INT64,
    USUAL = F32 | I8 | U8,
};

/* With each of its types it is a case, named FORMAT/NAME/TYPE. */
typedef struct case_row {
    const char *name; /* One that starts with "net/" has several ops. */
    uint32_t types;
    const char *text;
    int version;
    bool needs_float32; /* Its values do not fit in anything coarser. */
} case_row;

/* Each ends with a row that has no name. */
extern const case_row tflite_cases[], onnx_cases[];

#define CASE_NAME_SIZE 96

typedef struct probe_case {
    const case_row *row;
    model_text model;
    char name[CASE_NAME_SIZE];
} probe_case;

/* Steps through a format's cases. Start with a zeroed one. */
bool case_next(deputy_format format, probe_case *c);
bool case_is_net(const probe_case *c);

#endif
