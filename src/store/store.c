#include "store/folder.h"

#include "base/text.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE_FILE (S_IRUSR | S_IWUSR)

typedef enum trouble { BAD_ENTRY, CANNOT_READ, CANNOT_WRITE, TOO_LARGE } trouble;

static void warn_once(store *s, trouble what)
{
    static const char *const outcomes[] = {
        [BAD_ENTRY] = "it is ignored, and will be made again",
        [CANNOT_READ] = "going on without it",
        [CANNOT_WRITE] = "tuning will be repeated at the next start, unless cache_dir is changed",
        [TOO_LARGE] = "raise cache_mb to keep it",
    };
    if (!(atomic_fetch_or(&s->warned, 1U << what) & 1U << what))
        journal_event(s->journal, DEPUTY_LOG_WARNING, "cache", NULL, "%s; %s", status_message(),
                      outcomes[what]);
}

deputy_status store_open(const char *folder, size_t max_bytes, journal *j, store **out)
{
    *out = NULL;
    /* Made absolute, since the application may change its working directory. */
    char here[PATH_MAX] = "";
    if (folder[0] != '/' && !getcwd(here, sizeof here))
        text_format(here, sizeof here, ".");
    size_t size = strlen(here) + strlen(folder) + 2;
    if (size > PATH_MAX - 2 * sizeof(stored_file))
        return fail(DEPUTY_INVALID, "the cache's path is too long: %.200s...", folder);
    store *s = calloc(1, sizeof *s + size);
    if (!s)
        return fail_memory();
    s->journal = j;
    s->max_bytes = max_bytes < INT64_MAX ? max_bytes : INT64_MAX;
    text_format(s->folder, size, "%s%s%s", here, here[0] ? "/" : "", folder);
    *out = s;
    return DEPUTY_OK;
}

void store_close(store *s)
{
    free(s);
}

static deputy_status read_all(int descriptor, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = read(descriptor, (char *)data + done, bytes - done);
        if (got == 0)
            return fail(DEPUTY_INVALID, "is cut short");
        if (got < 0 && errno != EINTR)
            return fail_errno("cannot be read");
        done += got > 0 ? (size_t)got : 0;
    }
    return DEPUTY_OK;
}

/* DEPUTY_INVALID for an entry that is of no use. The caller frees `*out_data` in any case. */
static deputy_status read_entry(int descriptor, entry_kind kind, hash key, void **out_data,
                                size_t *out_bytes)
{
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return fail_errno("cannot be read");
    if (!S_ISREG(about.st_mode))
        return fail(DEPUTY_INVALID, "is not an ordinary file");
    /* A compiled slice is code, so it is taken only from those who could change Deputy itself. */
    if ((about.st_uid != geteuid() && about.st_uid != 0) || (about.st_mode & S_IWOTH))
        return fail(DEPUTY_INVALID, "could have been written by another user");
    record r;
    TRY(read_all(descriptor, &r, sizeof r));
    TRY(record_check_head(&r, (uint64_t)about.st_size - sizeof r));
    if (r.kind != kind || !hash_equal(r.key, key))
        return fail(DEPUTY_INVALID, "belongs under another name");
    char *data = *out_data = aligned_alloc(64, (r.bytes + 64) & ~(size_t)63);
    if (!data)
        return fail(DEPUTY_NO_MEMORY, "does not fit in memory");
    TRY(read_all(descriptor, data, r.bytes));
    data[r.bytes] = '\0';
    *out_bytes = r.bytes;
    return record_check_data(&r, data);
}

bool store_get(store *s, entry_kind kind, hash key, void **out_data, size_t *out_bytes)
{
    *out_data = NULL;
    *out_bytes = 0;
    if (!s)
        return false;
    char path[PATH_MAX];
    int descriptor = open(folder_entry_path(s, kind, key, path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 && (errno == ENOENT || errno == ENOTDIR))
        return false;
    deputy_status status = descriptor < 0 ? fail_errno("cannot be read")
                                          : read_entry(descriptor, kind, key, out_data, out_bytes);
    if (descriptor >= 0)
        close(descriptor);
    if (status == DEPUTY_OK) {
        folder_touch(path);
        return true;
    }
    free(*out_data);
    *out_data = NULL;
    *out_bytes = 0;
    status_set_message("the cache entry %s %s", path, status_message());
    warn_once(s, status == DEPUTY_INVALID ? BAD_ENTRY : CANNOT_READ);
    if (status == DEPUTY_INVALID)
        unlink(path);
    return false;
}

/* No fsync: what a power cut leaves behind fails its checksum. */
static deputy_status write_entry(const store *s, const record *r, const void *data)
{
    TRY(file_make_folders(s->folder, S_IRWXU));
    char *whole = malloc(sizeof *r + r->bytes);
    if (!whole)
        return fail_memory();
    memcpy(whole, r, sizeof *r);
    if (r->bytes)
        memcpy(whole + sizeof *r, data, r->bytes);
    char path[PATH_MAX];
    folder_entry_path(s, r->kind, r->key, path);
    deputy_status status = file_replace(path, whole, sizeof *r + r->bytes, PRIVATE_FILE);
    free(whole);
    if (status == DEPUTY_OK)
        folder_touch(path);
    return status;
}

void store_put(store *s, entry_kind kind, hash key, const char *label, const void *data,
               size_t bytes)
{
    if (!s)
        return;
    record r = record_make(kind, key, label, data, bytes);
    bool fits = sizeof r + bytes <= s->max_bytes;
    deputy_status status = fits
                               ? write_entry(s, &r, data)
                               : fail(DEPUTY_UNSUPPORTED,
                                      "%s, of %zu bytes, is larger than the cache", r.label, bytes);
    if (status != DEPUTY_OK) {
        warn_once(s, fits ? CANNOT_WRITE : TOO_LARGE);
        store_remove(s, kind, key); /* What it was to replace is out of date. */
    }
    folder_trim(s);
}

void store_remove(store *s, entry_kind kind, hash key)
{
    char path[PATH_MAX];
    if (s)
        unlink(folder_entry_path(s, kind, key, path));
}
