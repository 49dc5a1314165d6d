/* 128-bit hashes for keys and checksums. They catch accidents, not forgery. */
#ifndef DEPUTY_BASE_HASH_H
#define DEPUTY_BASE_HASH_H

#include "base/random.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct hash {
    uint64_t low, high;
} hash;

#define HASH_START ((hash){0, 0})
#define HASH_TEXT_SIZE 33

/* Each folds one more item into `h`. Where one item ends and the next begins counts too. */
hash hash_bytes(hash h, const void *data, size_t bytes);
hash hash_text(hash h, const char *text); /* NULL counts as "". */
hash hash_int(hash h, int64_t value);
hash hash_real(hash h, double value);

bool hash_equal(hash a, hash b);
char *hash_format(hash h, char out[HASH_TEXT_SIZE]);
hash hash_parse(const char *text); /* HASH_START for NULL, and for text that is no hash. */

#endif
