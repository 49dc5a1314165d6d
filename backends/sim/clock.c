#include "sim.h"

#include <errno.h>
#include <math.h>
#include <time.h>

int64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void clock_sleep_ns(double ns)
{
    if (ns <= 0)
        return;
    int64_t whole = (int64_t)fmin(ns, 1e18);
    struct timespec left = {(time_t)(whole / 1000000000), (long)(whole % 1000000000)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
