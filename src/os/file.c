#include "os/file.h"

#include "os/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static deputy_status read_open_file(int descriptor, const char *path, size_t max_bytes,
                                    void **out_data, size_t *out_bytes)
{
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return fail_errno("cannot read %s", path);
    if (!S_ISREG(about.st_mode))
        return fail(DEPUTY_INVALID, "%s is %s", path,
                    S_ISDIR(about.st_mode) ? "a folder, not a file" : "not an ordinary file");
    size_t size = (size_t)about.st_size;
    if (size > max_bytes)
        return fail(DEPUTY_INVALID, "%s has %zu bytes; the limit is %zu", path, size, max_bytes);
    char *data = aligned_alloc(64, (size + 64) & ~(size_t)63);
    if (!data)
        return fail_memory();
    size_t done = 0;
    for (ssize_t got = 1; done < size && got != 0;) {
        got = read(descriptor, data + done, size - done);
        if (got > 0) {
            done += (size_t)got;
        } else if (got < 0 && errno != EINTR) {
            free(data);
            return fail_errno("cannot read %s", path);
        }
    }
    data[done] = '\0';
    *out_data = data;
    *out_bytes = done;
    return DEPUTY_OK;
}

deputy_status file_read(const char *path, size_t max_bytes, void **out_data, size_t *out_bytes)
{
    *out_data = NULL;
    *out_bytes = 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A FIFO must not block. */
    if (descriptor < 0 && (errno == ENOENT || errno == ENOTDIR))
        return fail(DEPUTY_NOT_FOUND, "%s does not exist", path);
    if (descriptor < 0)
        return fail_errno("cannot read %s", path);
    deputy_status status = read_open_file(descriptor, path, max_bytes, out_data, out_bytes);
    close(descriptor);
    return status;
}

deputy_status file_replace(const char *path, const void *data, size_t bytes, mode_t mode)
{
    return file_replace_with_parts(path, &(file_part){data, bytes}, 1, mode);
}

deputy_status file_replace_with_parts(const char *path, const file_part *parts, size_t count,
                                      mode_t mode)
{
    static atomic_uint serial;
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s.%d-%u.tmp", path, getpid(), serial++) >= PATH_MAX)
        return fail(DEPUTY_INVALID, "the path %s is too long", path);
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0)
        return fail_errno("cannot write %s", path);
    deputy_status status = DEPUTY_OK;
    for (size_t i = 0; i < count && status == DEPUTY_OK; i++)
        if (!system_write_quietly(descriptor, parts[i].data, parts[i].bytes))
            status = fail_errno("cannot write %s", path);
    if (close(descriptor) != 0 && status == DEPUTY_OK)
        status = fail_errno("cannot write %s", path);
    if (status == DEPUTY_OK && rename(draft, path) != 0)
        status = fail_errno("cannot replace %s", path);
    if (status != DEPUTY_OK)
        unlink(draft);
    return status;
}

deputy_status file_make_folders(const char *path, mode_t mode)
{
    char part[PATH_MAX];
    if (!path[0] || snprintf(part, sizeof part, "%s/", path) >= PATH_MAX)
        return fail(DEPUTY_INVALID, "\"%s\" cannot name a folder", path);
    for (char *slash = strchr(part + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(part, mode) != 0 && errno != EEXIST)
            return fail_errno("cannot make the folder %s", part);
        *slash = '/';
    }
    return DEPUTY_OK;
}
