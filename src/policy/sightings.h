/* Which of a region's input shapes earn a plan. A shape earns one by recurring, and takes another's
 * place only when the other has long been idle, so a stream of new shapes costs nothing. */
#ifndef DEPUTY_POLICY_SIGHTINGS_H
#define DEPUTY_POLICY_SIGHTINGS_H

#include "base/hash.h"

#define REMEMBERED_SHAPES 128

/* The latest shapes that came and had no plan, newest first. A zeroed list is empty. */
typedef struct sightings {
    struct sighting {
        uint32_t tag, count;
    } latest[REMEMBERED_SHAPES];
} sightings;

/* Counts a call, and gives how often these shapes have come lately. */
uint32_t sightings_count(sightings *s, hash shapes);
/* Starts the count again for the shapes that were counted last. */
void sightings_reset_latest(sightings *s);

bool sightings_earn_a_plan(uint32_t count);
/* `idle_calls` is how many calls the region has had since the plan to be replaced was last used. */
bool sightings_earn_a_place(uint32_t count, uint64_t idle_calls);

#endif
