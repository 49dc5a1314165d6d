#include "os/android/application.h"

#include "base/text.h"
#include "os/platform.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Each text is "" until it is given. */
typedef struct application {
    const struct application *former; /* Another thread may still be reading it. */
    char cache_folder[PATH_MAX];
    char scratch_folder[MOST_TEMPORARY_BYTES + 1];
    char device_id[128];
} application;

static const application unknown;
static const application *_Atomic current = &unknown;

static deputy_status take(const char *given, const char *what, bool is_path, char *out, size_t size)
{
    if (!given)
        return DEPUTY_OK;
    if (is_path && given[0] != '/')
        return fail(DEPUTY_INVALID, "the %s must be an absolute path, and is \"%s\"", what, given);
    if (strlen(given) >= size)
        return fail(DEPUTY_INVALID, "the %s is over %zu bytes long", what, size - 1);
    text_format(out, size, "%s", given);
    return DEPUTY_OK;
}

static deputy_status fill(application *a, const char *cache_folder, const char *scratch_folder,
                          const char *device_id)
{
    TRY(take(cache_folder, "cache folder", true, a->cache_folder, sizeof a->cache_folder));
    TRY(take(scratch_folder, "scratch folder", true, a->scratch_folder, sizeof a->scratch_folder));
    return take(device_id, "device's id", false, a->device_id, sizeof a->device_id);
}

deputy_status application_set(const char *cache_folder, const char *scratch_folder,
                              const char *device_id)
{
    application *next = malloc(sizeof *next);
    if (!next)
        return fail_memory();
    deputy_status status = DEPUTY_OK;
    const application *former = current;
    do {
        *next = *former;
        next->former = former;
        status = fill(next, cache_folder, scratch_folder, device_id);
    } while (status == DEPUTY_OK && !atomic_compare_exchange_strong(&current, &former, next));
    if (status != DEPUTY_OK)
        free(next);
    return status;
}

const char *platform_cache_folder(pool *p)
{
    const application *a = current;
    return a->cache_folder[0] ? pool_format(p, "%s/deputy", a->cache_folder) : NULL;
}

/* A worker is told through TMPDIR. The last resort suits a program that `adb shell` runs. */
const char *platform_temporary_folder(void)
{
    const application *a = current;
    const char *folder = a->scratch_folder[0] ? a->scratch_folder : platform_getenv("TMPDIR");
    return folder && folder[0] == '/' && strlen(folder) <= MOST_TEMPORARY_BYTES ? folder
                                                                                : "/data/local/tmp";
}

const char *platform_device_id(pool *p)
{
    (void)p;
    const application *a = current;
    return a->device_id;
}
