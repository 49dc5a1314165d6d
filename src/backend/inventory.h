/* Which backends are installed and usable, as `deputy backends` shows. */
#ifndef DEPUTY_BACKEND_INVENTORY_H
#define DEPUTY_BACKEND_INVENTORY_H

#include "backend/registry.h"

typedef struct inventory_row {
    backend_spec spec;
    backend_kind kind;
    const char *problem;  /* Why it cannot be used. If this is NULL, `capabilities` is set. */
    deputy_status status; /* Of the attempt to open it. */
    deputy_capabilities capabilities;
    bool by_default; /* It is used when the user names no backend. */
    struct inventory_row *next;
} inventory_row;

typedef struct inventory {
    pool pool; /* The caller frees it, even after a failure. */
    inventory_row *rows;
} inventory;

/* Opens the backends that the options name, and then every other kind, each in a worker. The rows
 * borrow from the options. */
MUST_CHECK deputy_status inventory_take(const options *o, inventory *out);

#endif
