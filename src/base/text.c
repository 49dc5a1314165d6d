#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The length of the UTF-8 sequence at `s`, or 0 if it is not valid. */
static size_t decode(const unsigned char *s, uint32_t *out_code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = s[0] < 0x80 ? 1 : s[0] < 0xc0 ? 0 : s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    if (length == 0 || s[0] > 0xf4)
        return 0;
    uint32_t code = length == 1 ? s[0] : s[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3fU);
    }
    *out_code = code;
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

/* C0 and C1 controls, and the marks that reorder or break a line. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void escape(char *out, size_t size, const char *text, bool keep_controls)
{
    size_t used = 0;
    for (const unsigned char *s = (const unsigned char *)text; *s;) {
        uint32_t code = 0;
        size_t length = decode(s, &code);
        bool plain = length > 0 && (keep_controls || !is_control(code));
        if (used + (plain ? length : 4) >= size)
            break;
        if (plain) {
            memcpy(out + used, s, length);
            used += length;
            s += length;
        } else {
            used += (size_t)snprintf(out + used, 5, "\\x%02x", *s++);
        }
    }
    out[used] = '\0';
}

void text_escape(char *out, size_t size, const char *text)
{
    escape(out, size, text, false);
}

/* The ten bits of a half whose second byte starts as `mark` does, or -1 if `s` has no such half. */
static int read_surrogate(const unsigned char *s, unsigned mark)
{
    bool is_half = s[0] == 0xed && (s[1] & 0xf0U) == mark && (s[2] & 0xc0) == 0x80;
    return is_half ? (s[1] & 0x0f) << 6 | (s[2] & 0x3f) : -1;
}

void text_join_surrogates(char *text)
{
    unsigned char *to = (unsigned char *)text;
    for (const unsigned char *from = to; *from;) {
        int high = read_surrogate(from, 0xa0);
        int low = high < 0 ? -1 : read_surrogate(from + 3, 0xb0);
        if (low < 0) {
            *to++ = *from++;
            continue;
        }
        int code = 0x10000 + (high << 10 | low);
        *to++ = (unsigned char)(0xf0 | code >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            *to++ = (unsigned char)(0x80 | (code >> shift & 0x3f));
        from += 6;
    }
    *to = '\0';
}

char *text_format(char *out, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out, size, format, arguments);
    va_end(arguments);
    return out;
}

json_t *text_json(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    size_t size = 4 * strlen(text) + 1;
    char *valid = malloc(size);
    if (!valid)
        return NULL;
    escape(valid, size, text, true);
    string = json_string(valid);
    free(valid);
    return string;
}
