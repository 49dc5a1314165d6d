/* NumPy's .npy and .npz files. */
#ifndef DEPUTY_FILES_ARRAY_H
#define DEPUTY_FILES_ARRAY_H

#include "base/status.h"

/* The data is row-major, in this machine's byte order. The caller frees `buffer.data`. */
typedef struct array {
    deputy_type type;
    deputy_buffer buffer;
} array;

/* Zeroed and padded as an engine wants it. Refuses a shape that is too large. */
MUST_CHECK deputy_status array_create(deputy_type type, const deputy_shape *shape, array *out);

MUST_CHECK deputy_status npy_parse(const void *data, size_t bytes, array *out);
/* Types that NumPy lacks are widened: bfloat16 to float32, and four bits to eight. */
MUST_CHECK deputy_status npy_write(const char *path, const array *a);

/* Which of an archive's arrays is wanted: the only one, else `name`, else arr_POSITION. */
typedef struct npz_choice {
    const char *name;
    uint32_t position;
    bool several; /* Others are wanted too, so being the only one is not enough. */
    size_t max_bytes;
} npz_choice;

MUST_CHECK deputy_status npz_parse(const void *data, size_t bytes, npz_choice choice, array *out);

#endif
