/* The buffer plan: where each tensor that crosses a cut lives in one block of memory. Pure. */
#ifndef DEPUTY_RUN_LAYOUT_H
#define DEPUTY_RUN_LAYOUT_H

#include "base/status.h"

typedef struct live_range {
    size_t bytes;
    uint32_t first, last; /* The steps during which it must be kept, inclusive. */
    size_t offset;        /* The result. */
} live_range;

/* The live_ranges are in order of `first`. Those that overlap in time get memory of their own, each
 * followed by DEPUTY_BUFFER_PADDING. */
MUST_CHECK deputy_status layout_assign(live_range *live_ranges, size_t count, size_t alignment,
                                       size_t *out_bytes);

#endif
