/* A generated graph with inputs, and room for its outputs, in memory that workers share. */
#ifndef DEPUTY_PROBE_TEST_MODEL_H
#define DEPUTY_PROBE_TEST_MODEL_H

#include "os/shared_memory.h"
#include "probe/model_text.h"

#define MAX_TEST_SAMPLES 4

/* Each sample has buffers of its own, so a backend that keeps a stale binding goes wrong. */
typedef struct test_model_sample {
    deputy_buffer inputs[MODEL_TEXT_MAX_PORTS], outputs[MODEL_TEXT_MAX_PORTS];
} test_model_sample;

typedef struct test_model {
    graph *graph;
    interval input_values[MODEL_TEXT_MAX_PORTS];
    shared_memory *memory;
    test_model_sample samples[MAX_TEST_SAMPLES];
    size_t sample_count;
    hash untouchable; /* It covers the inputs, and the bytes after every buffer. */
} test_model;

/* Close it in any case. */
MUST_CHECK deputy_status test_model_open(const model_text *r, size_t sample_count, test_model *out);
void test_model_close(test_model *s);

/* Writes the same inputs as ever, and a pattern over all else. */
void test_model_reset(test_model *s);
deputy_call test_model_call(test_model *s, size_t sample);
/* Whether nothing but outputs has been written since the reset. */
bool test_model_is_intact(const test_model *s);
bool test_model_is_unwritten(const deputy_buffer *output);

#endif
