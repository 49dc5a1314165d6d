/* Copies of a region's inputs, kept for tuning. They stay in memory, and are never stored. */
#ifndef DEPUTY_RUN_SAMPLE_H
#define DEPUTY_RUN_SAMPLE_H

#include "base/hash.h"
#include "base/status.h"
#include "files/likeness.h"

#include <deputy/backend.h>

#include <pthread.h>
#include <stdatomic.h>

#define ENOUGH_SAMPLES 8 /* To judge a plan, and to end its probation. */
#define MAX_SAMPLES 32

typedef struct sample {
    atomic_int references;
    hash digest;
    atomic_bool is_real; /* Neither synthetic nor constant, as a warm-up input is. */
    uint32_t count;
    deputy_buffer buffers[];
} sample;

/* Copies the buffers; one whose data is NULL is zeroed. NULL when out of memory. */
sample *sample_create(const deputy_buffer *buffers, uint32_t count);
sample *sample_retain(sample *s);
void sample_release(sample *s); /* NULL is allowed. */

bool sample_has_shapes(const sample *s, const deputy_buffer *buffers);
hash sample_digest(const deputy_buffer *inputs, uint32_t count);

/* Whether each of the graph's inputs is nearly the same in both, as files/likeness.h says. */
bool sample_is_like(const sample *s, const deputy_buffer *inputs, const deputy_graph *view);

/* Distinct inputs of one slot. Safe from any thread. */
typedef struct sample_set {
    pthread_mutex_t lock;
    sample *samples[MAX_SAMPLES];
    uint32_t count;
    atomic_uint real_count;
    atomic_uint offers;               /* Since one was last kept. */
    uint32_t wanted;                  /* Real ones. */
    atomic_uint room;                 /* For inputs like the smallest so far, or 0 before any. */
    const deputy_graph *to_calibrate; /* Or NULL. */
} sample_set;

void sample_set_init(sample_set *set);
/* The set then wants twice as many, and none that are alike. Call it before the set is shared. */
void sample_set_gather_for_ranges(sample_set *set, const deputy_graph *view);
void sample_set_destroy(sample_set *set);

/* Large inputs count for more, since fewer of them are kept. */
static inline uint32_t sample_set_at_most(const sample_set *set, uint32_t count)
{
    uint32_t room = set->room;
    return room && room < count ? room : count;
}

static inline bool sample_set_has_enough(const sample_set *set)
{
    return set->real_count >= sample_set_at_most(set, ENOUGH_SAMPLES);
}

static inline bool sample_set_is_full(const sample_set *set)
{
    return set->real_count >= sample_set_at_most(set, set->wanted);
}

/* Keeps a copy while there are too few, unless it has these inputs already. */
void sample_set_offer(sample_set *set, const deputy_buffer *inputs, uint32_t count);
/* Keeps inputs that something went wrong on, as the first sample. */
void sample_set_insist(sample_set *set, const deputy_buffer *inputs, uint32_t count);
/* Gives a reference to the first, or NULL if there is none. */
sample *sample_set_first(sample_set *set);
/* Gives a reference to each, and how many there are. */
uint32_t sample_set_take(sample_set *set, sample *out[MAX_SAMPLES]);
/* Frees all but one, which planning again needs. */
void sample_set_trim(sample_set *set);
/* After a trim, turns that sample's inputs of over 20 MB into zeros, which take no memory. It then
 * counts as a constant input, and the next real one replaces it. */
void sample_set_drop_heavy_values(sample_set *set);

#endif
