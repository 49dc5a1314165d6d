/* The thread that does what no call should wait for, and what happens by the clock: spot checks,
 * the governor, the config file, metrics, rollouts and the ends of pauses. It calls no engine in
 * this process. */
#ifndef DEPUTY_SESSION_WATCH_H
#define DEPUTY_SESSION_WATCH_H

#include "base/hash.h"
#include "session/helper_thread.h"
#include "session/sensing.h"

typedef struct watch {
    const session_parts *session;
    const session_parts *_Atomic shadow; /* A candidate runs in this session, once there is one. */
    helper_thread thread;

    /* Only the thread uses the rest. */
    struct timers {
        int64_t sensors, config, metrics;
    } due;
    sensing *sensing;
    hash config_stamp, recalled_candidate;
    unsigned activity;
    int64_t quiet_since;
} watch;

void watch_init(watch *w, const session_parts *s);
void watch_destroy(watch *w); /* The thread must have been stopped. */

#endif
