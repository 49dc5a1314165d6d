/* A recipe's graph with inputs, and room for its outputs, in memory that workers share. */
#ifndef DEPUTY_PROBE_SPECIMEN_H
#define DEPUTY_PROBE_SPECIMEN_H

#include "os/shared_memory.h"
#include "probe/recipe.h"

#define MAX_SPECIMEN_SAMPLES 4

/* Each sample has buffers of its own, so a backend that keeps a stale binding goes wrong. */
typedef struct specimen_sample {
    deputy_buffer inputs[RECIPE_MAX_PORTS], outputs[RECIPE_MAX_PORTS];
} specimen_sample;

typedef struct specimen {
    graph *graph;
    interval input_values[RECIPE_MAX_PORTS];
    shared_memory *memory;
    specimen_sample samples[MAX_SPECIMEN_SAMPLES];
    size_t sample_count;
    hash untouchable; /* Of the inputs, and of the bytes after every buffer. */
} specimen;

/* Close it in any case. */
MUST_CHECK deputy_status specimen_open(const recipe *r, size_t sample_count, specimen *out);
void specimen_close(specimen *s);

/* Writes the same inputs as ever, and a pattern over all else. */
void specimen_reset(specimen *s);
deputy_call specimen_call(specimen *s, size_t sample);
/* Whether nothing but outputs has been written since the reset. */
bool specimen_is_intact(const specimen *s);
bool specimen_is_unwritten(const deputy_buffer *output);

#endif
