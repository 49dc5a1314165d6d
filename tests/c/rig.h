/* The backend "faulty" with a graph and buffers to use it on. */
#ifndef DEPUTY_TESTS_RIG_H
#define DEPUTY_TESTS_RIG_H

#include "testing.h"

#include "backend/backend.h"
#include "base/clock.h"
#include "os/shared_memory.h"

#define RIG_WIDTH 16
#define AMPLE ((timeout){.ns = 60 * SECOND})

/* Fails the test unless the condition comes to hold. */
#define assert_eventually(condition)                                                               \
    for (int64_t given_up = clock_now() + 30 * SECOND; !(condition); clock_sleep(2 * MILLISECOND)) \
    assert_true(clock_now() < given_up)

typedef struct rig {
    backend *backend;
    compiled *compiled;
    slice_request slice;
    shared_memory *memory;
    float *input, *output;
    deputy_buffer buffers[2];
    deputy_call call;
} rig;

/* Points DEPUTY_BACKEND_PATH at the fixture, and TMPDIR at a new folder. For cmocka's groups. */
int rig_set_up(void **state);
int rig_tear_down(void **state);

/* One input, and `count` nodes that each add the constant 0, 1, 2... to it and are outputs. */
graph *rig_graph(uint32_t count);
deputy_status rig_open_backend(const char *argument, backend_settings settings, backend **out);
/* With a graph of one node, not yet compiled. */
void rig_open(rig *r, const char *argument, bool isolated);
void rig_compile(rig *r);
/* Runs it on a new input, and checks the answer if there is one. */
deputy_status rig_run(rig *r, timeout limit);
void rig_close(rig *r);

/* A number that the fixture gave about its first process. */
int rig_fact(const backend *b, const char *name);
/* The entries of a folder, or -1. */
int count_files(const char *folder);
bool process_is_running(int process);

#endif
