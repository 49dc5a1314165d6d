/* Which of a region's input shapes get a plan. A shape earns one by recurring, and takes another's
 * place only when that has long been idle, so a stream of new shapes costs nothing. */
#include "session/internal.h"

#include <stdlib.h>

#define SIGHTINGS_TO_TUNE 2
#define SIGHTINGS_TO_EVICT 16
#define IDLE_CALLS 128

hash shapes_key(const region *r, const deputy_buffer *inputs)
{
    hash h = HASH_START;
    for (uint32_t i = 0; i < r->graph->view.input_count; i++) {
        const deputy_shape *shape = &inputs[i].shape;
        h = hash_bytes(h, shape->dims,
                       (size_t)(shape->rank > 0 ? shape->rank : 0) * sizeof(int64_t));
        if (r->decides_shapes[r->graph->inputs[i]])
            h = hash_bytes(h, inputs[i].data, inputs[i].bytes);
    }
    return h;
}

shape_state *shape_state_create(region *r, hash key)
{
    shape_state *state = calloc(1, sizeof *state);
    if (!state)
        return NULL;
    state->region = r;
    state->key = key;
    state->is_collecting = true;
    sample_set_init(&state->samples);
    state->next = r->states;
    r->states = state;
    r->state_count++;
    return state;
}

void services_destroy(service *list)
{
    for (service *next; list; list = next) {
        next = list->next;
        executor_destroy(list->executor);
        free(list);
    }
}

void shape_state_destroy(shape_state *state)
{
    if (!state)
        return;
    services_destroy(state->service);
    tuned_plan_destroy(state->tuned);
    memo_clear(&state->memo);
    sample_set_destroy(&state->samples);
    free(state->avoided);
    free(state);
}

void trim_samples(shape_state *state)
{
    /* The governor's plans are judged on them, and so need no probation while the device is hot. */
    if (isnan(state->region->session->options->max_temperature_c))
        sample_set_trim(&state->samples);
}

static uint32_t count_sighting(region *r, hash key)
{
    if (!r->sightings && !(r->sightings = calloc(SIGHTINGS, sizeof *r->sightings)))
        return 0;
    struct sighting *seen = &r->sightings[key.low % SIGHTINGS];
    if (seen->tag != (uint32_t)key.high)
        *seen = (struct sighting){(uint32_t)key.high, 0};
    return ++seen->count;
}

shape_state *shape_state_for(region *r, hash key, shape_state **out_evicted)
{
    bool is_first = r->calls++ == 0 && !r->is_reclaimed;
    shape_state **last = &r->states;
    for (shape_state **link = &r->states; *link; link = &(*link)->next) {
        shape_state *state = *link;
        last = link;
        if (!hash_equal(state->key, key))
            continue;
        *link = state->next;
        state->next = r->states;
        return r->states = state;
    }
    uint32_t sightings = is_first ? SIGHTINGS_TO_TUNE : count_sighting(r, key);
    if (sightings < SIGHTINGS_TO_TUNE)
        return NULL;
    shape_state *oldest = *last;
    if (oldest && r->state_count >= (uint32_t)r->session->options->max_shapes) {
        if (sightings < SIGHTINGS_TO_EVICT || r->calls - oldest->last_call < IDLE_CALLS ||
            oldest->users || oldest->is_working)
            return NULL;
        *last = NULL;
        r->state_count--;
        *out_evicted = oldest;
    }
    if (!is_first)
        r->sightings[key.low % SIGHTINGS].count = 0;
    return shape_state_create(r, key);
}

shape_state **hold_states(session *s, size_t *out_count)
{
    size_t room = 1;
    *out_count = 0;
    pthread_mutex_lock(&s->lock);
    for (const region *r = s->regions; r; r = r->next)
        room += r->state_count;
    shape_state **states = malloc(room * sizeof *states);
    for (const region *r = s->regions; states && r; r = r->next) {
        for (shape_state *state = r->states; state && !state->cancelled; state = state->next) {
            state->users++;
            states[(*out_count)++] = state;
        }
    }
    pthread_mutex_unlock(&s->lock);
    return states;
}

void release_states(session *s, shape_state **states, size_t count)
{
    pthread_mutex_lock(&s->lock);
    for (size_t i = 0; i < count; i++)
        states[i]->users--;
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
    free(states);
}
