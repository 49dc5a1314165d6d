/* `max_accuracy_drop` for a file: its top-1 accuracy or mIoU beside the original's. */
#ifndef DEPUTY_APP_EXPORT_GRADES_H
#define DEPUTY_APP_EXPORT_GRADES_H

#include "app/export/original.h"

typedef struct grades {
    const char *measure; /* "top1" or "miou"; NULL if nothing was graded. */
    uint32_t samples;
    double original, written;
} grades;

/* Runs both on every sample. DEPUTY_INVALID if the labels are missing, or do not fit. */
MUST_CHECK deputy_status grades_find(const original *of, version *written, grades *out);

#endif
