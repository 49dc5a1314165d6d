/* Marks a function whose loops are written for the vectoriser. On x86 the loader picks the widest
 * clone that the processor has; aarch64 always has NEON. Only glibc's loader does that, and
 * ThreadSanitizer cannot start with such a resolver. */
#ifndef DEPUTY_BASE_VECTORISED_H
#define DEPUTY_BASE_VECTORISED_H

#include <features.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx2", "default"), optimize("O3")))
#elif !defined(__clang__)
#define VECTORISED __attribute__((optimize("O3")))
#else
#define VECTORISED
#endif

#endif
