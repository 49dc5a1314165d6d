/* Memory that workers can map. The process keeps a list of it, so that a bare pointer which has
 * passed through a host can still reach a worker without a copy. Safe from any thread.
 * In a forked child, what was created here turns private and is no longer found. */
#ifndef DEPUTY_OS_SHARED_MEMORY_H
#define DEPUTY_OS_SHARED_MEMORY_H

#include "base/status.h"

typedef struct shared_memory {
    uint64_t id;                    /* Never reused within the process. */
    int descriptor;                 /* It is -1 for a hardware buffer. */
    struct AHardwareBuffer *buffer; /* Or NULL. */
    size_t offset;                  /* `data` starts this far into the descriptor. */
    void *data; /* At least DEPUTY_BUFFER_PADDING readable bytes follow `bytes`. */
    size_t bytes;
    bool callers; /* The application's own: a worker gets its inputs read-only. */
} shared_memory;

/* Zeroed, page-aligned, and sealed so that no worker can shrink it. */
MUST_CHECK deputy_status shared_memory_create(size_t bytes, bool callers, shared_memory **out);
/* Maps part of a memfd or a dma-buf. The descriptor is duplicated. */
MUST_CHECK deputy_status shared_memory_import(int descriptor, size_t offset, size_t bytes,
                                              shared_memory **out);
/* The start of one of Android's hardware buffers, which is held until this is freed. */
MUST_CHECK deputy_status shared_memory_import_buffer(struct AHardwareBuffer *buffer, size_t bytes,
                                                     shared_memory **out);
/* Workers unmap it before their next call. Unless it is the application's, its pages go back to the
 * system at once. NULL is allowed. */
void shared_memory_free(shared_memory *memory);

/* The memory that holds all of [data, data + bytes), or NULL. */
const shared_memory *shared_memory_find(const void *data, size_t bytes);

/* These say how many blocks have been freed, and whether one is left, to whoever maps them. */
uint64_t shared_memory_frees(void);
bool shared_memory_exists(uint64_t id);

#endif
