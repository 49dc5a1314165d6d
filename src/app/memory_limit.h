/* The limit that deputy_set_memory_budget puts on the loaded plans of all open models. */
#ifndef DEPUTY_APP_MEMORY_LIMIT_H
#define DEPUTY_APP_MEMORY_LIMIT_H

#include "app/versions.h"

/* A model's place in the list. The model owns it, and sets `versions`. */
typedef struct memory_user {
    versions *versions;
    struct memory_user *next;
} memory_user;

MUST_CHECK deputy_status memory_limit_add(memory_user *m);
/* On return, no eviction is using the model. */
void memory_limit_remove(memory_user *m);

#endif
