#include "files/image.h"

#include "files/bytes.h"
#include "files/content.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

/* No format here packs more pixels into a byte, so a file that claims to is refused unread. */
#define MOST_PIXELS_A_BYTE 8300

static deputy_status decode(const uint8_t *data, size_t bytes, bool scaled, image *out)
{
    *out = (image){0};
    content found = content_of(data, bytes);
    if (found.kind != CONTENT_IMAGE || bytes > INT_MAX)
        return content_refuse(found, "it", "an image that can be read");
    if (data[0] == 'P')
        return pnm_parse(data, bytes, scaled, out);
    int width = 0, height = 0;
    if (!stbi_info_from_memory(data, (int)bytes, &width, &height, NULL))
        return fail(DEPUTY_INVALID,
                    "it is %s that is truncated, damaged, too large, or in a rare encoding",
                    found.what);
    int64_t pixels = width * llabs(height); /* A BMP's sign gives the order of its rows. */
    TRY(image_check_size(width, llabs(height)));
    /* stb_image would fill the rest of a short BMP with black. */
    bool short_bmp = data[0] == 'B' && (bytes < 6 || read_little(data + 2, 4) > bytes);
    if (short_bmp || pixels / MOST_PIXELS_A_BYTE > (int64_t)bytes)
        return fail(DEPUTY_INVALID, "it is %s that is truncated", found.what);
    stb_allowance = 2 * bytes + 16 * (size_t)((width + 32) * (llabs(height) + 32));
    out->pixels =
        stbi_load_from_memory(data, (int)bytes, &out->width, &out->height, &out->channels, 0);
    if (!out->pixels)
        return fail(DEPUTY_INVALID, "it is %s that is truncated or damaged", found.what);
    return DEPUTY_OK;
}

static void replace(image *im, image with)
{
    free(im->pixels);
    *im = with;
}

static void convert_pixel(const uint8_t *from, int from_channels, uint8_t *to, int to_channels)
{
    bool color = from_channels >= 3;
    unsigned red = from[0], green = from[color ? 1 : 0], blue = from[color ? 2 : 0];
    if (to_channels == 1) {
        to[0] = (uint8_t)((299 * red + 587 * green + 114 * blue + 500) / 1000); /* ITU-R BT.601 */
        return;
    }
    to[0] = (uint8_t)red;
    to[1] = (uint8_t)green;
    to[2] = (uint8_t)blue;
    if (to_channels == 4)
        to[3] = from_channels % 2 ? UINT8_MAX : from[from_channels - 1];
}

static deputy_status convert(image *im, int orientation, int channels)
{
    if (orientation == 1 && channels == im->channels)
        return DEPUTY_OK;
    bool transposed = orientation >= 5;
    bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    image new = {transposed ? im->height : im->width, transposed ? im->width : im->height, channels,
                 malloc((size_t)im->width * im->height * channels)};
    if (!new.pixels)
        return fail_memory();
    const uint8_t *from = im->pixels;
    for (int row = 0; row < im->height; row++) {
        for (int column = 0; column < im->width; column++, from += im->channels) {
            size_t x = from_right ? im->width - 1 - column : column;
            size_t y = from_bottom ? im->height - 1 - row : row;
            size_t at = transposed ? x * new.width + y : y *new.width + x;
            convert_pixel(from, im->channels, new.pixels + at *channels, channels);
        }
    }
    replace(im, new);
    return DEPUTY_OK;
}

deputy_status image_parse(const void *data, size_t bytes, int channels, image *out)
{
    TRY(decode(data, bytes, true, out));
    return convert(out, exif_orientation(data, bytes), channels);
}

deputy_status image_parse_mask(void *data, size_t bytes, image *out)
{
    /* With a palette of greys, each pixel decodes to its own index. */
    size_t length = 0, palette = exif_find_png_chunk(data, bytes, "PLTE", &length);
    for (size_t i = 0; palette && i < length; i++)
        ((uint8_t *)data)[palette + i] = (uint8_t)(i / 3);
    TRY(decode(data, bytes, false, out));
    size_t header = exif_find_png_chunk(data, bytes, "IHDR", &length);
    if (header && !palette && length > 8 && ((uint8_t *)data)[header + 8] != 8)
        return fail(DEPUTY_INVALID, "a grey PNG mask must have 8 bits for each pixel");
    size_t end = out->channels < 3 ? 0 : (size_t)out->width * out->height * out->channels;
    for (const uint8_t *p = out->pixels; p < out->pixels + end; p += out->channels)
        if (p[0] != p[1] || p[0] != p[2])
            return fail(DEPUTY_INVALID, "the mask is in colour; save class numbers as grey levels "
                                        "or as a palette's indexes");
    return convert(out, exif_orientation(data, bytes), 1);
}

deputy_status image_resize(image *im, int width, int height)
{
    if (width == im->width && height == im->height)
        return DEPUTY_OK;
    image new = {width, height, im->channels, malloc((size_t)width * height * im->channels)};
    if (!new.pixels ||
        !stbir_resize_uint8_generic(im->pixels, im->width, im->height, 0, new.pixels, width, height,
                                    0, im->channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                                    STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, NULL)) {
        free(new.pixels);
        return fail_memory();
    }
    replace(im, new);
    return DEPUTY_OK;
}
