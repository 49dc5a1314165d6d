/* What the functions of deputy.h do with their arguments first. */
#ifndef DEPUTY_APP_ARGUMENTS_H
#define DEPUTY_APP_ARGUMENTS_H

#include "base/clock.h"
#include "base/status.h"

#include <deputy/deputy.h>

/* Returns from the calling function if the argument is NULL. */
#define REQUIRE(argument)                                                                          \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return fail(DEPUTY_INVALID, "%s: %s is NULL", __func__, #argument);                    \
    } while (0)

/* Does the same for a result, and then clears the result. */
#define REQUIRE_OUT(out)                                                                           \
    do {                                                                                           \
        REQUIRE(out);                                                                              \
        *(out) = NULL;                                                                             \
    } while (0)

static inline int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? NEVER : clock_now() + timeout_ms * MILLISECOND;
}

#endif
