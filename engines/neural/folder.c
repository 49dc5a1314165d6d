/* A blob is its version, and then for each file its name with a NUL, its size, and its bytes. */
#include "neural/folder.h"

#include <private/macros.h>

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char blob_version[] = "neural 1";

static deputy_status fail_file(const nn_folder *f, const char *verb, const char *name)
{
    f->core->fail(DEPUTY_FAILED, "cannot %s %s/%s: %s", verb, f->path, name, strerror(errno));
    return DEPUTY_FAILED;
}

static FILE *open_file(const nn_folder *f, const char *name, const char *mode)
{
    char path[2 * NN_PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", f->path, name);
    return fopen(path, mode);
}

deputy_status folder_write_file(const nn_folder *f, const char *name, const void *data,
                                size_t bytes)
{
    FILE *file = open_file(f, name, "wbe");
    bool written = file && fwrite(data, 1, bytes, file) == bytes;
    return file && fclose(file) == 0 && written ? DEPUTY_OK : fail_file(f, "write", name);
}

deputy_status folder_read_file(const nn_folder *f, const char *name, void **out, size_t *out_bytes)
{
    FILE *file = open_file(f, name, "rbe");
    struct stat facts = {0};
    *out = file && fstat(fileno(file), &facts) == 0 ? malloc((size_t)facts.st_size + 1) : NULL;
    *out_bytes = (size_t)facts.st_size;
    deputy_status status = DEPUTY_OK;
    if (!*out || fread(*out, 1, *out_bytes, file) != *out_bytes) {
        status = fail_file(f, "read", name);
        free(*out);
        *out = NULL;
    }
    if (file)
        fclose(file);
    return status;
}

deputy_status folder_create(const deputy_core *core, nn_folder *f)
{
    *f = (nn_folder){.core = core};
    const char *scratch = NULL;
    TRY(f->core->scratch_folder(&scratch));
    snprintf(f->path, sizeof f->path, "%s/network-XXXXXX", scratch);
    if (mkdtemp(f->path))
        return DEPUTY_OK;
    deputy_status status = fail_file(f, "make", "");
    f->path[0] = '\0';
    return status;
}

void folder_remove(const nn_folder *f)
{
    DIR *folder = f->path[0] ? opendir(f->path) : NULL;
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(f->path);
}

static deputy_status pack_file(const nn_folder *f, const char *name, FILE *blob)
{
    void *data = NULL;
    size_t bytes = 0;
    TRY(folder_read_file(f, name, &data, &bytes));
    fwrite(name, 1, strlen(name) + 1, blob);
    fwrite(&(uint64_t){bytes}, sizeof(uint64_t), 1, blob);
    fwrite(data, 1, bytes, blob);
    free(data);
    return DEPUTY_OK;
}

static deputy_status pack_files(const nn_folder *f, FILE *blob)
{
    DIR *folder = opendir(f->path);
    if (!folder)
        return fail_file(f, "list", "");
    deputy_status status = DEPUTY_OK;
    fwrite(blob_version, 1, sizeof blob_version, blob);
    for (const struct dirent *entry; status == DEPUTY_OK && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            status = pack_file(f, entry->d_name, blob);
    closedir(folder);
    return status;
}

deputy_status folder_pack(const nn_folder *f, void **out_blob, size_t *out_bytes)
{
    char *packed = NULL;
    FILE *blob = open_memstream(&packed, out_bytes);
    deputy_status status = blob ? pack_files(f, blob) : DEPUTY_OK;
    bool failed = !blob || ferror(blob);
    if ((blob && fclose(blob) != 0) || failed)
        status = f->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    if (status == DEPUTY_OK)
        *out_blob = packed;
    else
        free(packed);
    return status;
}

deputy_status folder_unpack(const nn_folder *f, const void *blob, size_t bytes)
{
    const char *at = blob, *end = at + bytes;
    bool sound = bytes >= sizeof blob_version && memcmp(at, blob_version, sizeof blob_version) == 0;
    for (at += sound ? sizeof blob_version : 0; sound && at < end;) {
        const char *name = at;
        size_t length = strnlen(name, (size_t)(end - at)), header = length + 1 + sizeof(uint64_t);
        uint64_t size = 0;
        sound = header <= (size_t)(end - at) && !memchr(name, '/', length);
        if (sound)
            memcpy(&size, name + length + 1, sizeof size);
        sound = sound && size <= (size_t)(end - at) - header;
        if (!sound)
            break;
        TRY(folder_write_file(f, name, at + header, (size_t)size));
        at += header + size;
    }
    return sound ? DEPUTY_OK
                 : f->core->fail(DEPUTY_INVALID, "the saved slice has an unknown format");
}
