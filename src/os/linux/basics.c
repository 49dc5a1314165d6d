#include "os/platform.h"

#include "os/system.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *platform_getenv(const char *name)
{
    return secure_getenv(name);
}

int platform_compare_names(const struct dirent **a, const struct dirent **b)
{
    return versionsort(a, b);
}

void platform_log(deputy_log_level level, const char *label, const char *text)
{
    (void)level;
    char whole[2 * MESSAGE_SIZE + 32];
    int length = snprintf(whole, sizeof whole, "deputy: %s%s\n", label, text);
    system_write_quietly(STDERR_FILENO, whole, (size_t)length);
}

/* Only glibc has the call. musl hands free pages back by itself. */
void platform_trim_heap(void)
{
    int (*trim)(size_t) = NULL;
    *(void **)&trim = dlsym(RTLD_DEFAULT, "malloc_trim");
    if (trim)
        trim(0);
}
