/* Where a tensor's elements lie in the buffer of another, which was made by moving them. */
#ifndef DEPUTY_CHECK_STRIDED_H
#define DEPUTY_CHECK_STRIDED_H

#include <deputy/backend.h>

/* The offset and the strides count elements. */
typedef struct strided {
    deputy_shape shape;
    size_t offset;
    size_t strides[DEPUTY_MAX_RANK];
} strided;

strided strided_whole(const deputy_shape *shape);
/* The same elements in the same order. Returns false if no strides can describe them. */
bool strided_reshape(const strided *from, const deputy_shape *shape, strided *out);
/* Leaves out one axis, or none for DEPUTY_NO_AXIS. The rest are sorted by falling stride, and
 * joined where they can be. At least one axis remains. */
strided strided_without(const strided *from, int32_t axis);
/* Where the nth run along the last axis starts. */
size_t strided_run_start(const strided *s, size_t n);

#endif
