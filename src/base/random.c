#include "base/random.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t random_next(uint64_t *state)
{
    ++*state;
    return XXH3_64bits(state, sizeof *state);
}

double random_unit(uint64_t *state)
{
    return (double)(random_next(state) >> 11) * 0x1p-53;
}
