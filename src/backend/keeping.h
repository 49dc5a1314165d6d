/* What an application does in a keeper's place, on a platform that has no process to spare for one.
 * See backend/protocol.h. One thread at a time. */
#ifndef DEPUTY_BACKEND_KEEPING_H
#define DEPUTY_BACKEND_KEEPING_H

#include "backend/protocol.h"

/* The application's ends of two pipes. Both are -1 for a worker that has a keeper. */
typedef struct keeping {
    int chatter;    /* It reads what the worker prints. */
    int chatter_in; /* It becomes the worker's stdout, and keeps `chatter` from ever hanging up. */
    int lifeline;   /* When it closes, the kernel kills the worker's process group. */
} keeping;

#define NOT_KEEPING ((keeping){-1, -1, -1})

/* Sends the lifeline's other end through the socket. Close it even after a failure. */
MUST_CHECK deputy_status keeping_open(keeping *k, int socket);
void keeping_close(keeping *k);
/* Moves what the worker has printed into the ring, and does not wait. */
void keeping_take_chatter(const keeping *k, ring *chatter);

#endif
