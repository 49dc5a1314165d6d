/* Types shared by applications (deputy.h) and backend authors (backend.h). */
#ifndef DEPUTY_TYPES_H
#define DEPUTY_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DEPUTY_EXPORT __attribute__((visibility("default")))
#define DEPUTY_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* Codes are named for what the caller should do next. Every failure also leaves a message. */
typedef enum deputy_status {
    DEPUTY_OK = 0,
    DEPUTY_INVALID = 1,       /* An argument, option or file is wrong: correct it. */
    DEPUTY_UNAVAILABLE = 2,   /* A library or device is missing: install or attach it. */
    DEPUTY_UNSUPPORTED = 3,   /* Well formed, but not possible here: ask elsewhere. */
    DEPUTY_NOT_FOUND = 4,     /* Nothing is stored under that name. */
    DEPUTY_NO_MEMORY = 5,     /* Short of memory, descriptors, processes or disk: try later. */
    DEPUTY_FAILED = 6,        /* An engine or the system reported an error. */
    DEPUTY_TIMEOUT = 7,       /* The deadline passed. */
    DEPUTY_CRASHED = 8,       /* A worker ended unasked. */
    DEPUTY_RESET = 9,         /* The device lost its compiled slices: compile them again. */
    DEPUTY_BUSY = 10,         /* Not now: try again later. */
    DEPUTY_CANCELLED = 11,    /* Stopped on request. */
    DEPUTY_LIMIT_MISSED = 12, /* The answers are right, but a limit does not hold. */
    DEPUTY_KILLED = 13,       /* A worker was ended from outside, or by a shortage: try later. */
} deputy_status;

typedef enum deputy_log_level {
    DEPUTY_LOG_OFF = 0,
    DEPUTY_LOG_ERROR = 1,
    DEPUTY_LOG_WARNING = 2,
    DEPUTY_LOG_INFO = 3,
    DEPUTY_LOG_DEBUG = 4,
} deputy_log_level;

typedef enum deputy_format {
    DEPUTY_TFLITE = 0,
    DEPUTY_ONNX = 1,
} deputy_format;

typedef enum deputy_type {
    DEPUTY_TYPE_OTHER = 0, /* Strings, resources, sequences: never inside a region. */
    DEPUTY_FLOAT32 = 1,
    DEPUTY_FLOAT16 = 2,
    DEPUTY_BFLOAT16 = 3,
    DEPUTY_FLOAT64 = 4,
    DEPUTY_INT8 = 5,
    DEPUTY_UINT8 = 6,
    DEPUTY_INT16 = 7,
    DEPUTY_UINT16 = 8,
    DEPUTY_INT32 = 9,
    DEPUTY_UINT32 = 10,
    DEPUTY_INT64 = 11,
    DEPUTY_UINT64 = 12,
    DEPUTY_BOOL = 13,
    DEPUTY_COMPLEX64 = 14,
    DEPUTY_INT4 = 15,  /* Two to a byte, the first in the low bits. */
    DEPUTY_UINT4 = 16, /* Likewise. */
} deputy_type;

#define DEPUTY_MAX_RANK 8
#define DEPUTY_OPEN (-1) /* A rank or a dimension that is not known until a call. */

typedef struct deputy_shape {
    int32_t rank;
    int64_t dims[DEPUTY_MAX_RANK];
} deputy_shape;

/* real = scale * (stored - zero_point). `count` is 0 for a tensor that is not quantised, 1 for one
 * scale, and otherwise the length of dimension `axis`. */
typedef struct deputy_quantization {
    uint32_t count;
    int32_t axis;
    const float *scales;
    const int32_t *zero_points;
} deputy_quantization;

/* One tensor's elements, dense and in row-major order. */
typedef struct deputy_buffer {
    void *data;
    size_t bytes;
    deputy_shape shape;
} deputy_buffer;

#endif
