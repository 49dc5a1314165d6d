#include "run/layout.h"

#include <deputy/backend.h>

#include <stdlib.h>

deputy_status layout_assign(live_range *live_ranges, size_t count, size_t alignment,
                            size_t *out_bytes)
{
    *out_bytes = 0;
    /* Those in place form a list by offset. next[count] is its head and `count` its end. */
    size_t *next = malloc((count + 1) * sizeof *next);
    if (!next)
        return fail_memory();
    next[count] = count;
    for (size_t i = 0; i < count; i++) {
        live_range *new = &live_ranges[i];
        size_t room = new->bytes + DEPUTY_BUFFER_PADDING;
        size_t *link = &next[count];
        new->offset = 0;
        while (*link != count) {
            const live_range *old = &live_ranges[*link];
            if (old->last < new->first) {
                *link = next[*link];
                continue;
            }
            if (new->offset + room <= old->offset)
                break;
            size_t end = old->offset + old->bytes + DEPUTY_BUFFER_PADDING;
            new->offset = (end + alignment - 1) & ~(alignment - 1);
            link = &next[*link];
        }
        next[i] = *link;
        *link = i;
        if (new->offset + room > *out_bytes)
            *out_bytes = new->offset + room;
    }
    free(next);
    return DEPUTY_OK;
}
