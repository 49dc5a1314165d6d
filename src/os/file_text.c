/* Text files in the encodings that editors save. */
#include "os/file.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

static deputy_status refuse(const char *path)
{
    return fail(DEPUTY_INVALID, "%s is not a text file; save it as UTF-8", path);
}

/* Replaces `*text`, which starts with a byte order mark. The caller frees it in any case. */
static deputy_status convert_from_utf16(const char *path, char **text, size_t *bytes)
{
    /* Bionic does not know plain "UTF-16". */
    iconv_t converter = iconv_open("UTF-8", **text == '\xff' ? "UTF-16LE" : "UTF-16BE");
    if ((intptr_t)converter == -1)
        return fail_errno("cannot read the UTF-16 in %s; save it as UTF-8", path);
    size_t room = *bytes / 2 * 3;
    char *converted = calloc(room + 1, 1), *from = *text, *to = converted;
    size_t result = converted ? iconv(converter, &from, bytes, &to, &room) : 0;
    iconv_close(converter);
    free(*text);
    *text = converted;
    if (!converted)
        return fail_memory();
    *bytes = (size_t)(to - converted);
    return result == (size_t)-1 ? refuse(path) : DEPUTY_OK;
}

deputy_status file_read_text(const char *path, size_t max_bytes, char **out)
{
    void *data = NULL;
    size_t bytes = 0;
    *out = NULL;
    TRY(file_read(path, max_bytes, &data, &bytes));
    char *text = data;
    deputy_status status = DEPUTY_OK;
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        status = convert_from_utf16(path, &text, &bytes);
    if (status == DEPUTY_OK && strlen(text) != bytes)
        status = refuse(path);
    if (status != DEPUTY_OK) {
        free(text);
        return status;
    }
    const char *start = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
    *out = memmove(text, start, strlen(start) + 1);
    return DEPUTY_OK;
}
