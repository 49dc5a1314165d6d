/* JPEG, PNG, BMP, PPM and PGM images, as 8-bit pixels. */
#ifndef DEPUTY_FILES_IMAGE_H
#define DEPUTY_FILES_IMAGE_H

#include "base/status.h"

#define MAX_IMAGE_SIDE 32768
#define MAX_IMAGE_PIXELS (1 << 26)

/* The caller frees `pixels`, even after a failure. */
typedef struct image {
    int width, height;
    int channels; /* 1 is grey, 3 is RGB and 4 is RGBA. */
    uint8_t *pixels;
} image;

/* Upright, whatever its EXIF orientation, and with this many channels. */
MUST_CHECK deputy_status image_parse(const void *data, size_t bytes, int channels, image *out);
/* One channel of class numbers: grey levels as they are stored, or a palette's indexes. */
MUST_CHECK deputy_status image_parse_mask(void *data, size_t bytes, image *out);
/* Stretches it bilinearly, averaging where it shrinks. */
MUST_CHECK deputy_status image_resize(image *im, int width, int height);

/* The rest is for the decoders. */
/* The most that stb_image may ask for at once, beyond a megabyte. It believes any length. */
extern _Thread_local size_t stb_allowance;
MUST_CHECK deputy_status image_check_size(int64_t width, int64_t height);
MUST_CHECK deputy_status pnm_parse(const uint8_t *data, size_t bytes, bool scaled, image *out);
/* A JPEG's or a PNG's, from 1 (upright, and the default) to 8. */
int exif_orientation(const uint8_t *data, size_t bytes);
/* Where the content of a PNG's first chunk of that type starts, or 0. */
size_t exif_find_png_chunk(const uint8_t *data, size_t bytes, const char *type, size_t *out_length);

#endif
