/* What the backends that compute on the processor need to know of it. */
#ifndef DEPUTY_PRIVATE_PROCESSOR_H
#define DEPUTY_PRIVATE_PROCESSOR_H

#include <stdbool.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* x86 without VNNI. There, sums of products of bytes saturate at 16 bits, or are slow. */
static inline bool processor_lacks_vnni(void)
{
#ifdef __x86_64__
    unsigned a = 0, b = 0, c = 0, d = 0;
    bool has_512 = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & 1U << 11;
    return !has_512 && !(__get_cpuid_count(7, 1, &a, &b, &c, &d) && a & 1U << 4);
#else
    return false;
#endif
}

#endif
