/* The memory in which the host keeps a subgraph's constants. */
#ifndef DEPUTY_HOSTS_LITERT_WEIGHTS_H
#define DEPUTY_HOSTS_LITERT_WEIGHTS_H

#include "litert/tflite_abi.h"

typedef enum weights_memory {
    WEIGHTS_IN_FILE,   /* A read-only mapping of a file. */
    WEIGHTS_READ_ONLY, /* Any other read-only memory. */
    WEIGHTS_WRITABLE,  /* The program may overwrite them, as set_tensor does. */
} weights_memory;

/* The last of those kinds that holds any of the constants. */
weights_memory weights_locate(const TfLiteContext *context);

#endif
