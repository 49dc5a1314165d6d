/* The process's one tuner. Sessions' jobs take turns at it, so that only one of them at a time
 * holds a tuning's memory and disturbs the timings, and they pass its workers on from one to the
 * next. */
#ifndef DEPUTY_SESSION_TUNER_QUEUE_H
#define DEPUTY_SESSION_TUNER_QUEUE_H

#include "run/targets.h"

typedef struct tuner_ticket {
    /* The highest goes first. It is read under the queue's lock, so it may rise meanwhile. */
    const _Atomic double *priority;
    const atomic_bool *cancelled;
    backend_set *workers; /* They are the holder's alone. */
    hash workers_key;     /* Jobs with the same key can use each other's workers. */
    struct tuner_ticket *next;
} tuner_ticket;

/* Waits for the turn, and fills `workers`, which must be empty, with those that the last job left
 * if they fit. It fails only when the job is cancelled. */
MUST_CHECK deputy_status tuner_queue_enter(tuner_ticket *ticket);
/* Ends the turn, and leaves the workers for the next job. */
void tuner_queue_leave(tuner_ticket *ticket);
/* The holder shows that it is still at work. One that has been silent for long is taken to be stuck
 * in a driver, and the next job goes ahead with workers of its own. */
void tuner_queue_show_life(const tuner_ticket *ticket);

/* Closes the workers that the last job left, unless another job is about to take them. */
void tuner_queue_close_idle_workers(void);

#endif
