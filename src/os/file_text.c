/* Text files in the encodings that editors save. */
#include "os/file.h"

#include <stdlib.h>
#include <string.h>

static char *put_utf8(char *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

static uint32_t get_unit(const uint8_t *at, bool big_endian)
{
    return (uint32_t)at[!big_endian] << 8 | at[big_endian];
}

static char *from_utf16(const uint8_t *data, size_t bytes, size_t *out_bytes)
{
    char *text = malloc(bytes / 2 * 3 + 1), *end = text;
    if (!text)
        return NULL;
    bool big_endian = data[0] == 0xfe;
    for (size_t i = 2; i + 1 < bytes; i += 2) {
        uint32_t code = get_unit(data + i, big_endian);
        uint32_t next = i + 3 < bytes ? get_unit(data + i + 2, big_endian) : 0;
        if (code >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
            i += 2;
        }
        end = put_utf8(end, code);
    }
    *end = '\0';
    *out_bytes = (size_t)(end - text);
    return text;
}

deputy_status file_read_text(const char *path, size_t max_bytes, char **out)
{
    void *data = NULL;
    size_t bytes = 0;
    *out = NULL;
    TRY(file_read(path, max_bytes, &data, &bytes));
    char *text = data;
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0) {
        text = from_utf16(data, bytes, &bytes);
        free(data);
        if (!text)
            return fail_memory();
    }
    if (strlen(text) != bytes) {
        free(text);
        return fail(DEPUTY_INVALID, "%s is not a text file; save it as UTF-8", path);
    }
    const char *start = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
    *out = memmove(text, start, strlen(start) + 1);
    return DEPUTY_OK;
}
