#include "run/sample.h"

#include "graph/tensor.h"
#include "os/system_memory.h"

#include <private/block.h>

#include <stdlib.h>
#include <string.h>

#define MOST_SET_BYTES ((size_t)48 << 20) /* A set always has room for one sample. */
#define LARGE_BUFFER_BYTES ((size_t)1 << 20)
#define HEAVY_INPUT_BYTES ((size_t)20 << 20)

sample *sample_create(const deputy_buffer *buffers, uint32_t count)
{
    size_t header = block_room(sizeof(sample) + count * sizeof(deputy_buffer), BLOCK_ALIGNMENT);
    sample *s =
        aligned_alloc(BLOCK_ALIGNMENT, header + block_bytes(buffers, count, BLOCK_ALIGNMENT));
    if (!s)
        return NULL;
    *s = (sample){.references = 1, .count = count};
    for (uint32_t i = 0; i < count; i++)
        s->buffers[i] = buffers[i];
    block_pack((char *)s + header, s->buffers, count, BLOCK_ALIGNMENT);
    return s;
}

sample *sample_retain(sample *s)
{
    s->references++;
    return s;
}

void sample_release(sample *s)
{
    if (!s || --s->references > 0)
        return;
    /* The heap would keep the pages of a large one, wherever something else lies above it. */
    for (const deputy_buffer *b = s->buffers; b < s->buffers + s->count; b++)
        if (b->bytes >= LARGE_BUFFER_BYTES)
            system_zero_and_release(b->data, b->bytes);
    free(s);
}

bool sample_has_shapes(const sample *s, const deputy_buffer *buffers)
{
    for (uint32_t i = 0; i < s->count; i++)
        if (!shape_equal(&s->buffers[i].shape, &buffers[i].shape) ||
            s->buffers[i].bytes != buffers[i].bytes)
            return false;
    return true;
}

hash sample_digest(const deputy_buffer *inputs, uint32_t count)
{
    hash h = HASH_START;
    for (uint32_t i = 0; i < count; i++)
        h = hash_bytes(h, inputs[i].data, inputs[i].bytes);
    return h;
}

bool sample_is_like(const sample *s, const deputy_buffer *inputs, const deputy_graph *view)
{
    for (uint32_t i = 0; i < s->count; i++)
        if (!likeness_holds(view->tensors[view->inputs[i]].type, &s->buffers[i], &inputs[i]))
            return false;
    return true;
}

void sample_set_init(sample_set *set)
{
    *set = (sample_set){.wanted = ENOUGH_SAMPLES};
    pthread_mutex_init(&set->lock, NULL);
}

void sample_set_gather_for_ranges(sample_set *set, const deputy_graph *view)
{
    set->wanted = 2 * ENOUGH_SAMPLES;
    set->to_calibrate = view;
}

static void keep_first(sample_set *set, uint32_t count)
{
    while (set->count > count) {
        sample *dropped = set->samples[--set->count];
        set->real_count -= dropped->is_real;
        sample_release(dropped);
    }
}

void sample_set_destroy(sample_set *set)
{
    keep_first(set, 0);
    pthread_mutex_destroy(&set->lock);
}

static void move_to_front(sample_set *set, uint32_t at)
{
    sample *moved = set->samples[at];
    memmove(set->samples + 1, set->samples, at * sizeof(sample *));
    set->samples[0] = moved;
}

static uint32_t most_samples(const deputy_buffer *inputs, uint32_t count)
{
    size_t most = MOST_SET_BYTES / (block_bytes(inputs, count, BLOCK_ALIGNMENT) + 1);
    return most < 1 ? 1 : most > MAX_SAMPLES ? MAX_SAMPLES : (uint32_t)most;
}

static bool is_known(const sample_set *set, const sample *s, const deputy_buffer *inputs,
                     hash digest, bool insist)
{
    return hash_equal(s->digest, digest) || (set->to_calibrate && !insist && s->is_real &&
                                             sample_is_like(s, inputs, set->to_calibrate));
}

static void add(sample_set *set, const deputy_buffer *inputs, uint32_t count, bool insist)
{
    hash digest = sample_digest(inputs, count);
    bool is_real = insist || !likeness_is_constant(inputs, count);
    pthread_mutex_lock(&set->lock);
    uint32_t at = 0;
    while (at < set->count && !is_known(set, set->samples[at], inputs, digest, insist))
        at++;
    /* A constant input is kept only for want of any other. */
    sample *s = at == set->count && (is_real || at == 0) ? sample_create(inputs, count) : NULL;
    if (s) {
        s->digest = digest;
        keep_first(set, set->real_count ? most_samples(inputs, count) - 1 : 0);
        at = set->count++;
        set->samples[at] = s;
        set->offers = 0;
    }
    if (at < set->count && is_real && !set->samples[at]->is_real) {
        set->samples[at]->is_real = true;
        set->real_count++;
    }
    if (at < set->count && insist)
        move_to_front(set, at);
    pthread_mutex_unlock(&set->lock);
}

void sample_set_offer(sample_set *set, const deputy_buffer *inputs, uint32_t count)
{
    /* An application that repeats its input should not pay for a hash on every call. */
    unsigned offers = set->offers++;
    uint32_t most = most_samples(inputs, count);
    if (most > set->room)
        set->room = most;
    if (!sample_set_is_full(set) && (offers < 32 || offers % 32 == 0) && set->real_count < most)
        add(set, inputs, count, false);
}

void sample_set_insist(sample_set *set, const deputy_buffer *inputs, uint32_t count)
{
    add(set, inputs, count, true);
}

sample *sample_set_first(sample_set *set)
{
    pthread_mutex_lock(&set->lock);
    sample *first = set->count ? sample_retain(set->samples[0]) : NULL;
    pthread_mutex_unlock(&set->lock);
    return first;
}

uint32_t sample_set_take(sample_set *set, sample *out[MAX_SAMPLES])
{
    pthread_mutex_lock(&set->lock);
    uint32_t count = set->count;
    for (uint32_t i = 0; i < count; i++)
        out[i] = sample_retain(set->samples[i]);
    pthread_mutex_unlock(&set->lock);
    return count;
}

void sample_set_trim(sample_set *set)
{
    pthread_mutex_lock(&set->lock);
    keep_first(set, 1);
    pthread_mutex_unlock(&set->lock);
}

void sample_set_drop_heavy_values(sample_set *set)
{
    pthread_mutex_lock(&set->lock);
    sample *s = set->count == 1 && set->samples[0]->references == 1 ? set->samples[0] : NULL;
    for (uint32_t i = 0; s && i < s->count; i++) {
        if (s->buffers[i].bytes < HEAVY_INPUT_BYTES)
            continue;
        system_zero_and_release(s->buffers[i].data, s->buffers[i].bytes);
        s->digest = HASH_START;
        s->is_real = false;
        set->real_count = 0;
    }
    pthread_mutex_unlock(&set->lock);
}
