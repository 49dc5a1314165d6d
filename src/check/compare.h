/* The one comparison of an answer with the standby's. docs/accuracy.md explains it. */
#ifndef DEPUTY_CHECK_COMPARE_H
#define DEPUTY_CHECK_COMPARE_H

#include "check/difference.h"
#include "check/parts.h"

/* Both buffers hold the part's whole output. `got` needs a shape only if the output's is open. */
difference compare_part(const output_part *p, const deputy_buffer *got,
                        const deputy_buffer *wanted);

/* A whole tensor as one part. Plain integers are measured both as values and by their changes. */
difference difference_between(const deputy_tensor *tensor, const void *got, const void *wanted);

#endif
