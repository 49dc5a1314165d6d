#ifndef DEPUTY_WORKER_SERVE_H
#define DEPUTY_WORKER_SERVE_H

#include "backend/protocol.h"

/* The worker proper: answers the application's requests until the keeper kills it. */
_Noreturn void serve_requests(mailbox *box, int event_fd);

#endif
