/* A second image of a shared library, with static data and locks of its own. */
#ifndef DEPUTY_OS_SYSTEM_LIBRARY_H
#define DEPUTY_OS_SYSTEM_LIBRARY_H

#include "base/status.h"

/* `within` is the address of anything in a library that is never closed. Its copy is made once, and
 * stays for good. */
MUST_CHECK deputy_status system_copy_library(const void *within, void **out_copy);

#endif
