/* Monotonic time in nanoseconds, and waiting on it. */
#ifndef DEPUTY_BASE_CLOCK_H
#define DEPUTY_BASE_CLOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

int64_t clock_now(void);
void clock_sleep(int64_t ns);

static inline int64_t clock_earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Sets up a condition variable for clock_wait. */
void clock_init_condition(pthread_cond_t *condition);
/* Returns false once `deadline` has passed. */
bool clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline);

#endif
