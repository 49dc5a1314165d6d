/* How the library and deputy-worker talk. It is private: both come from one build.
 *
 * deputy-worker is two processes. The keeper, which the application starts, runs no vendor code. It
 * forks the worker proper, and when that ends or the socket closes, it kills the worker's process
 * group, records how it ended and removes its scratch folder.
 *
 * On Android it is the worker alone, and the application does the keeper's work
 * (backend/keeping.h).
 *
 * Requests and replies pass through the mailbox. The application wakes the worker through the word
 * `asked`, and is woken by an eventfd, which it can wait for together with the socket. The socket
 * itself carries only descriptors: the mailbox, the eventfd, and then those that requests announce.
 */
#ifndef DEPUTY_BACKEND_PROTOCOL_H
#define DEPUTY_BACKEND_PROTOCOL_H

#include "backend/invocation.h"
#include "backend/scratch.h"

#define WORKER_PROGRAM "deputy-worker"
#define WORKER_PROTOCOL DEPUTY_VERSION "/1" /* The worker's one argument. */
#define WORKER_SOCKET 3
/* A process that has been sent SIGKILL runs no more of its own code, but freeing its memory, or a
 * driver that is stuck in the kernel, can keep it from ending. Nobody need wait for that. */
#define WORKER_DYING_NS (2 * MILLISECOND)
#define NO_SLOT UINT32_MAX
#define MAX_DESCRIPTORS 16 /* With one request. */

/* A place in memory that the worker has mapped. */
typedef struct place {
    uint32_t slot;
    uint64_t offset, bytes;
} place;

typedef struct placed_buffer {
    place place;
    bool absent; /* Its data is NULL. */
    deputy_shape shape;
} placed_buffer;

typedef struct request {
    operation op;
    deputy_log_level log_level;
    handle compiled;
    int32_t mode, threads;
    uint32_t input_count, output_count;
    uint32_t descriptor_count;
    place buffers;       /* A placed_buffer for each input, and then for each output. */
    place subject;       /* Room for the result or the blob, or what to map or unmap. */
    bool writable;       /* Only INVOKE_MAP reads it. */
    bool is_packed;      /* INVOKE_MAP's descriptor is from platform_buffer_pack. */
    bool follows_caller; /* The worker is held to its caller's core until it wakes. */
} request;

typedef struct reply {
    int32_t status;
    handle compiled;
    uint64_t blob_bytes;
    int64_t engine_ns, device_ns;
} reply;

/* The latest text from one writer. A reader that falls behind loses the oldest. */
typedef struct ring {
    atomic_uint written;
    char text[4096];
} ring;

typedef struct mailbox {
    atomic_uint asked, answered; /* Numbers of requests. */
    request request;
    reply reply;
    char message[MESSAGE_SIZE];

    /* Set before the start. */
    char scratch[SCRATCH_PATH_SIZE];
    int32_t yielding;

    atomic_int process;      /* The worker proper. */
    atomic_int fatal_signal; /* Set by the worker as it crashes, well before it is gone. */
    atomic_int was_short;    /* Set before `fatal_signal` if a shortage explains the crash. */
    atomic_int wait_status;  /* How it ended, or -1. */
    atomic_int silenced;     /* Set by the keeper: nothing can write to a buffer any more. */
    ring log;                /* Lines that each start with the digit of their level. */
    ring chatter;            /* The worker's stdout and stderr go here. */
} mailbox;

void protocol_ring_write(ring *r, const char *text, size_t length);
/* Takes the next whole line after `*position`, or with `to_the_end` an unfinished one too. */
bool protocol_ring_read_line(const ring *r, unsigned *position, bool to_the_end, char *out,
                             size_t size);

typedef struct descriptor_list {
    uint32_t count;
    int items[MAX_DESCRIPTORS];
} descriptor_list;

/* Leaves the list empty. */
void protocol_close_descriptors(descriptor_list *list);

/* Neither waits, nor raises SIGPIPE. They give false or -1, with errno. */
bool protocol_send_descriptor(int socket, int descriptor);
int protocol_receive_descriptor(int socket);

#endif
