/* NumPy's .npz files, which are zip archives of .npy files. */
#include "files/array.h"

#include "base/text.h"

#include <minizip/unzip.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BEST_DEFLATE_RATIO 1032
#define MOST_BYTES_A_READ (1U << 30)

typedef struct member {
    char name[256]; /* The suffix ".npy" is cut off. */
    unz_file_info64 about;
    unz64_file_pos position;
} member;

static deputy_status damaged(void)
{
    return fail(DEPUTY_INVALID, "the .npz archive is truncated or damaged");
}

/* Describes the archive's current member. False unless that is an array. */
static bool read_member(unzFile zip, member *out)
{
    *out = (member){0};
    if (unzGetCurrentFileInfo64(zip, &out->about, out->name, sizeof out->name - 1, NULL, 0, NULL,
                                0) != UNZ_OK ||
        unzGetFilePos64(zip, &out->position) != UNZ_OK)
        return false;
    char *suffix = strrchr(out->name, '.');
    if (!suffix || strcmp(suffix, ".npy") != 0)
        return false;
    *suffix = '\0';
    return true;
}

static deputy_status choose(unzFile zip, npz_choice choice, member *out)
{
    char numbered[32], names[256] = "";
    text_format(numbered, sizeof numbered, "arr_%u", choice.position);
    size_t count = 0;
    bool found = false;
    for (int step = unzGoToFirstFile(zip); step == UNZ_OK; step = unzGoToNextFile(zip)) {
        member m;
        if (!read_member(zip, &m))
            continue;
        bool named = strcmp(m.name, choice.name) == 0;
        if (named || !found)
            *out = m;
        if (named)
            return DEPUTY_OK;
        found = found || strcmp(m.name, numbered) == 0;
        text_format(names + strlen(names), sizeof names - strlen(names), "%s%s",
                    count++ ? ", " : "", m.name);
    }
    if (count == 0)
        return fail(DEPUTY_INVALID, "the zip archive holds no .npy array; unpack it first");
    if (!found && (count > 1 || choice.several))
        return fail(DEPUTY_INVALID, "no array in it is named \"%.200s\" or %s; it holds %s",
                    choice.name, numbered, names);
    return DEPUTY_OK;
}

static deputy_status unpack(unzFile zip, const member *m, char *out)
{
    if (unzGoToFilePos64(zip, &m->position) != UNZ_OK || unzOpenCurrentFile(zip) != UNZ_OK)
        return damaged();
    size_t left = m->about.uncompressed_size;
    while (left) {
        int got = unzReadCurrentFile(zip, out, left < MOST_BYTES_A_READ ? left : MOST_BYTES_A_READ);
        if (got <= 0)
            break;
        out += got;
        left -= (size_t)got;
    }
    /* Closing the member checks its CRC. */
    return unzCloseCurrentFile(zip) == UNZ_OK && !left ? DEPUTY_OK : damaged();
}

static deputy_status parse_chosen(unzFile zip, size_t zip_bytes, npz_choice choice, array *out)
{
    member m = {0};
    TRY(choose(zip, choice, &m));
    uint64_t bytes = m.about.uncompressed_size;
    if (bytes > choice.max_bytes)
        return fail(DEPUTY_INVALID, "the array \"%s\" is too large: the limit is %zu bytes", m.name,
                    choice.max_bytes);
    if (m.about.compression_method != 0 && m.about.compression_method != Z_DEFLATED)
        return fail(DEPUTY_INVALID, "the archive's compression is not read; use numpy.savez");
    if (bytes / BEST_DEFLATE_RATIO > zip_bytes)
        return damaged();
    char *npy = malloc(bytes + 1);
    if (!npy)
        return fail_memory();
    deputy_status status = unpack(zip, &m, npy);
    if (status == DEPUTY_OK)
        status = npy_parse(npy, bytes, out);
    free(npy);
    return status;
}

/* minizip takes this stream in place of a file's name, and closes it. */
static voidpf use_stream(voidpf opaque, const void *stream, int mode)
{
    (void)opaque, (void)mode;
    return (voidpf)stream;
}

deputy_status npz_parse(const void *data, size_t bytes, npz_choice choice, array *out)
{
    *out = (array){0};
    FILE *stream = fmemopen((void *)data, bytes, "r");
    if (!stream)
        return fail_errno("cannot read the .npz archive");
    zlib_filefunc64_def functions;
    fill_fopen64_filefunc(&functions);
    functions.zopen64_file = use_stream;
    unzFile zip = unzOpen2_64(stream, &functions);
    if (!zip)
        return damaged();
    deputy_status status = parse_chosen(zip, bytes, choice, out);
    unzClose(zip);
    return status;
}
