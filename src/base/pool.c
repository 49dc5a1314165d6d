#include "base/pool.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer every allocation gets a block of its own, so overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
#define BLOCK_BYTES 0
#else
#define BLOCK_BYTES 4000
#endif

struct pool_block {
    struct pool_block *next;
    size_t used, size;
    alignas(max_align_t) char data[];
};

static struct pool_block *add_block(pool *p, size_t bytes)
{
    bool alone = bytes >= BLOCK_BYTES / 2 + 1;
    size_t size = alone ? bytes : BLOCK_BYTES;
    struct pool_block *block = calloc(1, sizeof *block + size);
    if (!block)
        return NULL;
    block->size = size;
    struct pool_block **place = alone && p->blocks ? &p->blocks->next : &p->blocks;
    block->next = *place;
    *place = block;
    return block;
}

void *pool_array(pool *p, size_t count, size_t size)
{
    size_t bytes = 0;
    struct pool_block *block = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2) {
        bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
        block = p->blocks;
        if (!block || block->size - block->used < bytes)
            block = add_block(p, bytes);
    }
    if (!block) {
        p->failed = true;
        return NULL;
    }
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *pool_copy(pool *p, const void *data, size_t bytes)
{
    void *copy = pool_array(p, bytes, 1);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *pool_text(pool *p, const char *text)
{
    return pool_copy(p, text, strlen(text) + 1);
}

char *pool_format(pool *p, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = pool_array(p, size, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

struct pool_object {
    void *object;
    void (*release)(void *object);
    struct pool_object *next;
};

bool pool_adopt(pool *p, void *object, void (*release)(void *object))
{
    struct pool_object *noted = POOL_NEW(p, struct pool_object, 1);
    if (!noted) {
        release(object);
        return false;
    }
    *noted = (struct pool_object){object, release, p->adopted};
    p->adopted = noted;
    return true;
}

void pool_free(pool *p)
{
    for (; p->adopted; p->adopted = p->adopted->next)
        p->adopted->release(p->adopted->object);
    while (p->blocks) {
        struct pool_block *next = p->blocks->next;
        free(p->blocks);
        p->blocks = next;
    }
    p->failed = false;
}
