#include "format/tflite/flexbuffer.h"

#include "files/bytes.h"

#include <math.h>
#include <string.h>

/* A type's byte has one of these in its high six bits, and the log of a width in the other two. */
enum { TYPE_INT = 1, TYPE_UINT = 2, TYPE_FLOAT = 3, TYPE_MAP = 9, TYPE_BOOL = 26 };

typedef struct reader {
    const uint8_t *data;
    uint64_t size;
    bool is_broken;
} reader;

static uint64_t bits_at(reader *r, uint64_t at, uint64_t width)
{
    r->is_broken |= width == 0 || width > sizeof(uint64_t) || !lies_within(at, width, r->size);
    return r->is_broken ? 0 : read_little(r->data + at, width);
}

/* An offset counts backwards from its own place. */
static uint64_t follow(reader *r, uint64_t at, uint64_t width)
{
    return at - bits_at(r, at, width);
}

static double number_of(uint64_t bits, uint64_t width, uint64_t type)
{
    union {
        uint64_t wide_bits;
        uint32_t narrow_bits;
        double wide;
        float narrow;
    } real;
    uint64_t sign = UINT64_C(1) << (8 * width - 1);
    if (type == TYPE_FLOAT && width == sizeof(float)) {
        real.narrow_bits = (uint32_t)bits;
        return real.narrow;
    }
    real.wide_bits = bits;
    return type == TYPE_FLOAT                       ? real.wide
           : type == TYPE_INT                       ? (double)(int64_t)((bits ^ sign) - sign)
           : type == TYPE_UINT || type == TYPE_BOOL ? (double)bits
                                                    : NAN;
}

/* The root is at the end. A map's values follow its count, and their types follow them. */
double flexbuffer_number(const void *data, size_t bytes, const char *key)
{
    reader r = {data, bytes, false};
    uint64_t root_width = bits_at(&r, bytes - 1, 1), root_type = bits_at(&r, bytes - 2, 1);
    uint64_t map = follow(&r, bytes - 2 - root_width, root_width), width = 1U << (root_type & 3);
    uint64_t count = bits_at(&r, map - width, width);
    uint64_t keys = follow(&r, map - 3 * width, width);
    uint64_t key_width = bits_at(&r, map - 2 * width, width);
    for (uint64_t i = 0; root_type >> 2 == TYPE_MAP && i < count && !r.is_broken; i++) {
        uint64_t name = follow(&r, keys + i * key_width, key_width);
        uint64_t bits = bits_at(&r, map + i * width, width);
        uint64_t type = bits_at(&r, map + count * width + i, 1) >> 2;
        if (!r.is_broken && lies_within(name, strlen(key) + 1, bytes) &&
            memcmp(r.data + name, key, strlen(key) + 1) == 0)
            return number_of(bits, width, type);
    }
    return NAN;
}
