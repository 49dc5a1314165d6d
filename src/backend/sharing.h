/* Whether several processes can open a device: as the user or its manifest says, or else as its
 * workers have shown. Safe from any thread. */
#ifndef DEPUTY_BACKEND_SHARING_H
#define DEPUTY_BACKEND_SHARING_H

#include "options/options.h"

#include <stdatomic.h>

#define EXCLUSIVE_KEY "exclusive" /* This NAME.KEY option is Deputy's own. */

/* One for each kind, argument and options. It lasts as long as the process. */
typedef struct sharing sharing;

/* Gives NULL for a device that the user has said is not exclusive. */
MUST_CHECK deputy_status sharing_find(const backend_spec *spec, sharing **out);
/* Once true, it stays so. NULL is allowed. */
bool sharing_is_exclusive(const sharing *device);

/* One backend's part in the evidence. Its owner makes one call at a time. */
typedef struct sharing_user {
    sharing *device; /* Or NULL. */
    const char *name;
    bool holds;      /* Its worker has a real device open. */
    bool had_rival;  /* Another's had, when the latest call began. */
    unsigned events; /* The device's, when its worker had opened. */
    int64_t began_at, opened_at;
} sharing_user;

/* Around the opening of a worker. `about` is NULL if that has failed, and `was_refused` says that
 * the cause was the backend and no shortage of the machine's. */
void sharing_begin_open(sharing_user *user);
void sharing_end_open(sharing_user *user, const deputy_capabilities *about, bool was_refused);
/* Around any other call. */
void sharing_begin_call(sharing_user *user);
void sharing_end_call(sharing_user *user, bool was_run, deputy_status status);
/* Its worker is gone. */
void sharing_let_go(sharing_user *user);

#endif
