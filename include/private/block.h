/* Several buffers in one block of memory. Each is aligned, and is followed by the padding that
 * backend.h promises. It is all inline, since plug-ins link nothing of the core. */
#ifndef DEPUTY_PRIVATE_BLOCK_H
#define DEPUTY_PRIVATE_BLOCK_H

#include <deputy/backend.h>

#include <string.h>

#define BLOCK_ALIGNMENT 64

/* The room that a buffer of this size takes. `alignment` is a power of two. */
static inline size_t block_room(size_t bytes, size_t alignment)
{
    return (bytes + DEPUTY_BUFFER_PADDING + alignment - 1) & ~(alignment - 1);
}

static inline size_t block_bytes(const deputy_buffer *buffers, size_t count, size_t alignment)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += block_room(buffers[i].bytes, alignment);
    return total;
}

/* Moves the buffers into `block`, which is aligned and has block_bytes of room. What a buffer held
 * is copied, and the rest is zeroed. */
static inline void block_pack(void *block, deputy_buffer *buffers, size_t count, size_t alignment)
{
    char *next = block;
    for (deputy_buffer *b = buffers; b < buffers + count; b++) {
        size_t copied = b->data ? b->bytes : 0, room = block_room(b->bytes, alignment);
        if (copied)
            memcpy(next, b->data, copied);
        memset(next + copied, 0, room - copied);
        b->data = next;
        next += room;
    }
}

#endif
