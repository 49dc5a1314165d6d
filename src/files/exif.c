/* Finds the one EXIF field that changes what a model sees. Damaged metadata is ignored. */
#include "files/image.h"

#include "files/bytes.h"

#include <string.h>

enum { ORIENTATION_TAG = 0x112, ENTRY_BYTES = 12, APP1 = 0xe1, START_OF_SCAN = 0xda };

static int tiff_orientation(const uint8_t *tiff, size_t bytes)
{
    if (bytes < 8)
        return 1;
    bool big_endian = tiff[0] == 'M';
    uint64_t at = read_integer(tiff + 4, 4, big_endian);
    uint64_t count = lies_within(at, 2, bytes) ? read_integer(tiff + at, 2, big_endian) : 0;
    for (at += 2; count > 0 && lies_within(at, ENTRY_BYTES, bytes); count--, at += ENTRY_BYTES) {
        if (read_integer(tiff + at, 2, big_endian) != ORIENTATION_TAG)
            continue;
        bool wide = read_integer(tiff + at + 2, 2, big_endian) == 4;
        uint64_t value = read_integer(tiff + at + 8, wide ? 4 : 2, big_endian);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}

size_t exif_find_png_chunk(const uint8_t *data, size_t bytes, const char *type, size_t *out_length)
{
    if (bytes < 8 || memcmp(data, "\x89PNG", 4) != 0)
        return 0;
    for (uint64_t at = 8; lies_within(at, 8, bytes); at += 12 + *out_length) {
        *out_length = read_integer(data + at, 4, true);
        if (memcmp(data + at + 4, type, 4) == 0 && lies_within(at + 8, *out_length, bytes))
            return at + 8;
    }
    return 0;
}

int exif_orientation(const uint8_t *data, size_t bytes)
{
    size_t length = 0, chunk = exif_find_png_chunk(data, bytes, "eXIf", &length);
    if (chunk)
        return tiff_orientation(data + chunk, length);
    for (size_t at = 2; lies_within(at, 4, bytes) && data[at] == 0xff; at += length) {
        uint8_t marker = data[at + 1];
        length = marker == 0xff ? 1 : 2 + read_integer(data + at + 2, 2, true);
        if (marker == START_OF_SCAN || !lies_within(at, length, bytes))
            break;
        if (marker == APP1 && length >= 10 && memcmp(data + at + 4, "Exif", 5) == 0)
            return tiff_orientation(data + at + 10, length - 10);
    }
    return 1;
}
