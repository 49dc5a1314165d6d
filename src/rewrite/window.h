/* Reads and emits convolutions and pools, in whichever format the graph has. Shapes must be fixed.
 */
#ifndef DEPUTY_REWRITE_WINDOW_H
#define DEPUTY_REWRITE_WINDOW_H

#include "rewrite/emit.h"

/* A convolution's weights and bias as real numbers, in the rule's scratch pool. */
typedef struct window_filter {
    int64_t outputs, taps, inputs; /* The inputs are those of one group. */
    double *weights;               /* Their axes are those three. Taps are in row-major order. */
    double *bias;                  /* Or NULL. */
    /* How the weights are stored. Output i takes scale i, counting round and round. */
    deputy_type type;
    deputy_quantization quantization;
} window_filter;

/* A window of size 1 over the image `x`, in the format's own layout. */
deputy_window window_unit(const rewriter *r, int32_t x);
/* The node's window, with explicit padding. False if it is no plain op on an image with fixed
 * shapes. A transposed convolution's padding is what it crops from the start of its output. */
bool window_read(const rewriter *r, deputy_window *out);
/* Sets the padding after each axis of `x` to the least that gives these lengths. It is negative
 * where the window leaves elements out. */
void window_fit(const rewriter *r, int32_t x, const int64_t *lengths, deputy_window *w);
bool window_is_padded(const deputy_window *w);
int64_t window_taps(const deputy_window *w);
/* The position along each axis of a tap. */
void window_locate(const deputy_window *w, int64_t tap, int64_t *out);
/* The reverse. It gives -1 for positions outside the window. */
int64_t window_tap(const deputy_window *w, const int64_t *positions);
/* One weight for each input. */
double *window_weights(const window_filter *f, int64_t output, int64_t tap);

/* False unless the node's weights and bias are constants. */
bool window_read_filter(rewriter *r, const deputy_window *w, window_filter *out);
/* A filter of zeros, which is stored as `like` is. Its weights are NULL when out of memory. */
window_filter window_new_filter(rewriter *r, const window_filter *like, int64_t outputs,
                                int64_t taps, int64_t inputs);
/* How made-up weights from -1 to 1 are stored for the data `x`: as whole multiples of `step`. */
window_filter window_storage_for(rewriter *r, int32_t x, double step);

/* Pads or crops `x` as the window asks, and leaves the window without padding. */
int32_t window_emit_padding(rewriter *r, int32_t x, deputy_window *w, double value);
/* The output has the type and quantisation of `like`. */
int32_t window_emit_conv(rewriter *r, int32_t x, deputy_window w, const window_filter *filter,
                         deputy_activation activation, int32_t like);
/* Emits the node as it is, but with VALID for its padding. */
void window_emit_valid(rewriter *r);
/* Padding takes no part in the result. It gives DEPUTY_NO_TENSOR for an average whose padding the
 * format cannot spell. */
int32_t window_emit_pool(rewriter *r, deputy_op_kind kind, int32_t x, deputy_window w,
                         deputy_activation activation);

#endif
