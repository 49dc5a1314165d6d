#include "policy/sightings.h"

#include <string.h>

#define SIGHTINGS_TO_TUNE 2
#define SIGHTINGS_TO_REPLACE 16
#define IDLE_CALLS 128

uint32_t sightings_count(sightings *s, hash shapes)
{
    uint32_t tag = (uint32_t)shapes.low;
    size_t at = 0;
    while (at < REMEMBERED_SHAPES - 1 && s->latest[at].tag != tag)
        at++;
    uint32_t before = s->latest[at].tag == tag ? s->latest[at].count : 0;
    memmove(s->latest + 1, s->latest, at * sizeof *s->latest);
    s->latest[0] = (struct sighting){tag, before + (before < UINT32_MAX)};
    return s->latest[0].count;
}

void sightings_reset_latest(sightings *s)
{
    s->latest[0].count = 0;
}

bool sightings_earn_a_plan(uint32_t count)
{
    return count >= SIGHTINGS_TO_TUNE;
}

bool sightings_earn_a_place(uint32_t count, uint64_t idle_calls)
{
    return count >= SIGHTINGS_TO_REPLACE && idle_calls >= IDLE_CALLS;
}
