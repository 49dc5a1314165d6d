/* Many allocations with one lifetime. A zeroed pool is empty. Not thread-safe. */
#ifndef DEPUTY_BASE_POOL_H
#define DEPUTY_BASE_POOL_H

#include <deputy/types.h>

typedef struct pool {
    struct pool_block *blocks;
    struct pool_object *adopted;
    bool failed; /* An allocation has failed, so several can be checked at once. */
} pool;

/* Zeroed and aligned for any type. All return NULL when out of memory, and only then. */
void *pool_array(pool *p, size_t count, size_t size);
void *pool_copy(pool *p, const void *data, size_t bytes);
char *pool_text(pool *p, const char *text);
char *pool_format(pool *p, const char *format, ...) DEPUTY_PRINTF(2, 3);

/* Has pool_free call `release` on the object. If that cannot be noted, it is called at once. */
bool pool_adopt(pool *p, void *object, void (*release)(void *object));

#define POOL_NEW(p, type, count) ((type *)pool_array(p, count, sizeof(type)))

void pool_free(pool *p);

#endif
