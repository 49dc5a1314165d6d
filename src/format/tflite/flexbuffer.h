/* Reads the options of LiteRT's own custom ops, which are a FlexBuffer map of numbers. */
#ifndef DEPUTY_FORMAT_TFLITE_FLEXBUFFER_H
#define DEPUTY_FORMAT_TFLITE_FLEXBUFFER_H

#include <stddef.h>

/* The number or the switch under this key. It is NaN if there is none, or if the bytes are no map.
 */
double flexbuffer_number(const void *data, size_t bytes, const char *key);

#endif
