/* The user's folders, and what the machine says of itself. */
#include "os/platform.h"

#include "base/words.h"
#include "os/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *platform_cache_folder(pool *p)
{
    const char *cache = platform_getenv("XDG_CACHE_HOME"), *home = platform_getenv("HOME");
    if (cache && cache[0] == '/')
        return pool_format(p, "%s/deputy", cache);
    return home && home[0] == '/' ? pool_format(p, "%s/.cache/deputy", home) : NULL;
}

const char *platform_temporary_folder(void)
{
    const char *folder = platform_getenv("TMPDIR");
    return folder && folder[0] == '/' && strlen(folder) <= MOST_TEMPORARY_BYTES ? folder : "/tmp";
}

void platform_device_names(void (*add)(char *names, const char *name), char *names)
{
    (void)add, (void)names;
}

const char *platform_device_id(pool *p)
{
    void *text = NULL;
    size_t bytes = 0;
    if (file_read("/etc/machine-id", 4096, &text, &bytes) != DEPUTY_OK)
        return "";
    const char *id = pool_text(p, words_trim(text));
    free(text);
    return id ? id : "";
}

/* An update gives the files that os/stamp.c looks at new dates. */
hash platform_stamp(hash h)
{
    return h;
}

double platform_thermal_headroom(void)
{
    return NAN;
}
