/* A convolution's padding, in the spelling that an engine takes best. */
#ifndef DEPUTY_REWRITE_FOLDED_PADDING_H
#define DEPUTY_REWRITE_FOLDED_PADDING_H

#include "rewrite/variant.h"

/* Padding with zeros is done by the convolution that reads it. */
extern const rewrite_pass padding_folded_pass;
/* For a convolution with strides, whose SAME pads nothing. */
extern const rewrite_pass same_as_valid_pass;

#endif
