#include "os/platform.h"

#include "os/android/ndk.h"

#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

/* No program on Android takes more rights than its caller has. */
const char *platform_getenv(const char *name)
{
    return getenv(name);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The order of glibc's strverscmp, so that a file of labels fits its samples everywhere. A number
 * that starts with a zero counts as a fraction: 000, 00, 01, 010, 09, 0, 1, 9, 10. */
int platform_compare_names(const struct dirent **a, const struct dirent **b)
{
    const char *left = (*a)->d_name, *right = (*b)->d_name;
    size_t at = 0;
    while (left[at] && left[at] == right[at])
        at++;
    size_t start = at;
    while (start > 0 && is_digit(left[start - 1]))
        start--;
    int by_bytes = (unsigned char)left[at] - (unsigned char)right[at];
    int by_length = (int)strspn(left + at, DIGITS) - (int)strspn(right + at, DIGITS);
    if (!is_digit(left[start]) || !is_digit(right[start]))
        return by_bytes;
    if (left[start] != '0' && right[start] != '0')
        return by_length ? by_length : by_bytes;
    bool only_zeros_so_far = start < at && strspn(left + start, "0") >= at - start;
    return only_zeros_so_far && is_digit(left[at]) != is_digit(right[at]) ? -by_length : by_bytes;
}

static ndk___android_log_write *write_line;

static void find_logcat(void)
{
    write_line = NDK_FIND("liblog.so", __android_log_write);
}

/* Logcat shows the tag and the level itself. */
void platform_log(deputy_log_level level, const char *label, const char *text)
{
    static const int priorities[] = {[DEPUTY_LOG_ERROR] = NDK_LOG_ERROR,
                                     [DEPUTY_LOG_WARNING] = NDK_LOG_WARN,
                                     [DEPUTY_LOG_INFO] = NDK_LOG_INFO,
                                     [DEPUTY_LOG_DEBUG] = NDK_LOG_DEBUG};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)label;
    pthread_once(&once, find_logcat);
    if (write_line)
        write_line(priorities[level], "deputy", text);
}

void platform_trim_heap(void)
{
    mallopt(NDK_PURGE, 0);
}
