/* What the dynamic loader knows of a library. */
#include "litert/engine.h"
#include "litert/slice.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

deputy_status litert_find_symbols(const litert *library, const litert_symbol *symbols, size_t count,
                                  void *out_functions)
{
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library->handle, symbols[i].name);
        if (!function)
            return litert_fail(library, DEPUTY_UNAVAILABLE, "it has no %s", symbols[i].name);
        memcpy((char *)out_functions + symbols[i].offset, &function, sizeof function);
    }
    return DEPUTY_OK;
}

void litert_stamp_library(const void *symbol, char *out, size_t size)
{
    Dl_info where;
    struct stat file;
    struct tm date;
    char text[32];
    if (dladdr(symbol, &where) && stat(where.dli_fname, &file) == 0 &&
        gmtime_r(&file.st_mtime, &date) && strftime(text, sizeof text, "%F %T", &date))
        snprintf(out, size, "of %s, %lld bytes", text, (long long)file.st_size);
    else
        snprintf(out, size, "of unknown date");
}
