/* How loud a tensor is. This is cheap enough to take on every call. Pure. */
#ifndef DEPUTY_CHECK_LEVEL_H
#define DEPUTY_CHECK_LEVEL_H

#include <deputy/types.h>

/* The numbers are of the finite values, as they are stored: nothing is dequantised. */
typedef struct tensor_level {
    double least, most;
    /* The mean distance from the mean, estimated from a few hundred values. It is 0 only if all the
     * values are alike. */
    double spread;
    bool has_non_finite;
} tensor_level;

/* The data is aligned for its type. Values of 4 bits are taken two at a time. */
tensor_level level_of(deputy_type type, const void *data, size_t bytes);

#endif
