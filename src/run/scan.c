#include "run/scan.h"

#include <string.h>

#define MOST_MARKS 16

static size_t mark_count(size_t bytes)
{
    size_t room = (bytes + MARK_BYTES - 1) / MARK_BYTES / 2;
    return bytes == 0 ? 0 : room < 1 ? 1 : room > MOST_MARKS ? MOST_MARKS : room;
}

/* They are spread from the first byte to the last. */
static size_t mark_offset(size_t bytes, size_t i, size_t count)
{
    return count == 1 ? 0 : (bytes - MARK_BYTES) * i / (count - 1);
}

void scan_mark(void *data, size_t bytes, uint64_t mark)
{
    for (size_t i = 0, count = mark_count(bytes); i < count; i++)
        memcpy((char *)data + mark_offset(bytes, i, count), &mark,
               bytes < MARK_BYTES ? bytes : MARK_BYTES);
}

bool scan_is_marked(const void *data, size_t bytes, uint64_t mark)
{
    for (size_t i = 0, count = mark_count(bytes); i < count; i++)
        if (memcmp((const char *)data + mark_offset(bytes, i, count), &mark,
                   bytes < MARK_BYTES ? bytes : MARK_BYTES) == 0)
            return true;
    return false;
}
