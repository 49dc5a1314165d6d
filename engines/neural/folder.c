/* A blob is its version, and then for each file its name with a NUL, its size, and its bytes. */
#include "neural/folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char blob_version[] = "neural 1";

static deputy_status fail_file(const nn_network *w, const char *verb, const char *name)
{
    w->neural->core->fail(DEPUTY_FAILED, "cannot %s %s/%s: %s", verb, w->folder, name,
                          strerror(errno));
    return DEPUTY_FAILED;
}

static FILE *open_file(const nn_network *w, const char *name, const char *mode)
{
    char path[2 * NN_PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", w->folder, name);
    return fopen(path, mode);
}

deputy_status neural_write_file(const nn_network *w, const char *name, const void *data,
                                size_t bytes)
{
    FILE *file = open_file(w, name, "wbe");
    bool written = file && fwrite(data, 1, bytes, file) == bytes;
    return file && fclose(file) == 0 && written ? DEPUTY_OK : fail_file(w, "write", name);
}

deputy_status neural_read_file(const nn_network *w, const char *name, void **out, size_t *out_bytes)
{
    FILE *file = open_file(w, name, "rbe");
    struct stat facts = {0};
    *out = file && fstat(fileno(file), &facts) == 0 ? malloc((size_t)facts.st_size + 1) : NULL;
    *out_bytes = (size_t)facts.st_size;
    deputy_status status = DEPUTY_OK;
    if (!*out || fread(*out, 1, *out_bytes, file) != *out_bytes) {
        status = fail_file(w, "read", name);
        free(*out);
        *out = NULL;
    }
    if (file)
        fclose(file);
    return status;
}

deputy_status folder_create(nn_network *w)
{
    const char *scratch = NULL;
    TRY(w->neural->core->scratch_folder(&scratch));
    snprintf(w->folder, sizeof w->folder, "%s/network-XXXXXX", scratch);
    if (mkdtemp(w->folder))
        return DEPUTY_OK;
    deputy_status status = fail_file(w, "make", "");
    w->folder[0] = '\0';
    return status;
}

void folder_remove(const nn_network *w)
{
    DIR *folder = w->folder[0] ? opendir(w->folder) : NULL;
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(w->folder);
}

static deputy_status pack_file(const nn_network *w, const char *name, FILE *blob)
{
    void *data = NULL;
    size_t bytes = 0;
    TRY(neural_read_file(w, name, &data, &bytes));
    fwrite(name, 1, strlen(name) + 1, blob);
    fwrite(&(uint64_t){bytes}, sizeof(uint64_t), 1, blob);
    fwrite(data, 1, bytes, blob);
    free(data);
    return DEPUTY_OK;
}

static deputy_status pack_files(const nn_network *w, FILE *blob)
{
    DIR *folder = opendir(w->folder);
    if (!folder)
        return fail_file(w, "list", "");
    deputy_status status = DEPUTY_OK;
    fwrite(blob_version, 1, sizeof blob_version, blob);
    for (const struct dirent *entry; status == DEPUTY_OK && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            status = pack_file(w, entry->d_name, blob);
    closedir(folder);
    return status;
}

deputy_status folder_pack(const nn_network *w, void **out_blob, size_t *out_bytes)
{
    char *packed = NULL;
    FILE *blob = open_memstream(&packed, out_bytes);
    deputy_status status = blob ? pack_files(w, blob) : DEPUTY_OK;
    bool failed = !blob || ferror(blob);
    if ((blob && fclose(blob) != 0) || failed)
        status = w->neural->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    if (status == DEPUTY_OK)
        *out_blob = packed;
    else
        free(packed);
    return status;
}

deputy_status folder_unpack(const nn_network *w, const void *blob, size_t bytes)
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
        TRY(neural_write_file(w, name, at + header, (size_t)size));
        at += header + size;
    }
    return sound ? DEPUTY_OK
                 : w->neural->core->fail(DEPUTY_INVALID, "the saved slice has an unknown format");
}
