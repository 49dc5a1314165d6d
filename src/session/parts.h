/* What a session is made of. These pointers never change, and each part guards its own state. */
#ifndef DEPUTY_SESSION_PARTS_H
#define DEPUTY_SESSION_PARTS_H

#include <stdbool.h>

typedef struct session_parts {
    int number;
    bool is_shadow; /* It tries a candidate for another session. */
    const char *host_name;
    struct journal *journal;
    struct settings *settings;
    struct resources *resources;
    struct catalog *catalog;
    struct slot_table *table;
    struct verdicts *verdicts;
} session_parts;

#endif
