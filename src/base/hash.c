#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

hash hash_bytes(hash h, const void *data, size_t bytes)
{
    XXH128_hash_t item = XXH3_128bits(bytes ? data : "", bytes);
    uint64_t both[] = {h.low, h.high, item.low64, item.high64};
    XXH128_hash_t folded = XXH3_128bits(both, sizeof both);
    return (hash){folded.low64, folded.high64};
}

hash hash_text(hash h, const char *text)
{
    return hash_bytes(h, text, text ? strlen(text) : 0);
}

hash hash_int(hash h, int64_t value)
{
    return hash_bytes(h, &value, sizeof value);
}

hash hash_real(hash h, double value)
{
    return hash_bytes(h, &value, sizeof value);
}

bool hash_equal(hash a, hash b)
{
    return a.low == b.low && a.high == b.high;
}

char *hash_format(hash h, char out[HASH_TEXT_SIZE])
{
    snprintf(out, HASH_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, h.high, h.low);
    return out;
}

hash hash_parse(const char *text)
{
    if (!text || strspn(text, "0123456789abcdef") != HASH_TEXT_SIZE - 1)
        return HASH_START;
    char high[17] = "";
    memcpy(high, text, 16);
    return (hash){.low = strtoull(text + 16, NULL, 16), .high = strtoull(high, NULL, 16)};
}
