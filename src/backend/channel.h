/* The way to one open backend, in a worker or in this process. It lets one call through at a time,
 * starts a new worker after a fault, and knows which compiled slices a fault has lost. Safe from
 * any thread. */
#ifndef DEPUTY_BACKEND_CHANNEL_H
#define DEPUTY_BACKEND_CHANNEL_H

#include "backend/invocation.h"
#include "backend/sharing.h"

typedef struct channel channel;
/* A compiled slice on the far side of a channel. */
typedef struct channel_slice channel_slice;

/* Opens the backend. The settings are borrowed until the channel is closed. `device`, which may be
 * NULL, is told how the workers fare. */
MUST_CHECK deputy_status channel_open(const backend_settings *settings, sharing *device,
                                      timeout limit, channel **out);
/* NULL is allowed. Every slice must have been released. */
void channel_close(channel *ch);

const deputy_capabilities *channel_capabilities(const channel *ch);

/* Makes a call and checks what it gives back. `slice` is the one that it concerns, or NULL. */
MUST_CHECK deputy_status channel_invoke(channel *ch, invocation *inv, channel_slice *slice,
                                        timeout limit);
/* The two halves of channel_invoke, for a run in a worker. The channel is held between them. */
MUST_CHECK deputy_status channel_submit(channel *ch, invocation *inv, channel_slice *slice,
                                        timeout limit);
MUST_CHECK deputy_status channel_wait(channel *ch, invocation *inv);
/* As channel_invoke, for INVOKE_COMPILE and INVOKE_LOAD, which make a slice. */
MUST_CHECK deputy_status channel_make_slice(channel *ch, invocation *inv, timeout limit,
                                            channel_slice **out);
/* False once the slice is lost or about to be, and for one that a forked child has inherited. */
bool channel_holds(const channel *ch, const channel_slice *slice);
/* Whether the latest worker that it lost was lost in a guest's call. */
bool channel_was_ended_by_guest(const channel *ch);
/* Frees the slice, now or when another thread's slow call ends. */
void channel_release_slice(channel *ch, channel_slice *slice);

/* These are as their namesakes in backend.h. */
int channel_process(const channel *ch);
size_t channel_memory_bytes(channel *ch);
MUST_CHECK deputy_status channel_check_growth(channel *ch);
void channel_restart(channel *ch);

#endif
