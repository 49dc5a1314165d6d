/* The limit on an image's size, which every decoder checks before it allocates. */
#include "files/image.h"

#include <inttypes.h>

deputy_status image_check_size(int64_t width, int64_t height)
{
    if (width < 1 || height < 1)
        return fail(DEPUTY_INVALID, "the image has no pixels");
    if (width > MAX_IMAGE_SIDE || height > MAX_IMAGE_SIDE || width * height > MAX_IMAGE_PIXELS)
        return fail(DEPUTY_INVALID,
                    "an image of %" PRId64 "x%" PRId64 " is too large: the limit is %d megapixels, "
                    "and %d pixels a side",
                    width, height, MAX_IMAGE_PIXELS / 1000000, MAX_IMAGE_SIDE);
    return DEPUTY_OK;
}
