#include "files/samples.h"

#include "base/text.h"
#include "files/content.h"
#include "journal/log.h"
#include "os/platform.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct reader {
    const char *folder;
    const deputy_tensor *inputs;
    uint32_t input_count;
    pixel_scale scale;
    sample_visitor *visit;
    void *user;

    const char **paths; /* One sample's, and its buffers. */
    deputy_buffer *buffers;
    size_t visited, refused;
    char first_refusal[MESSAGE_SIZE];
    bool enough;
} reader;

typedef struct listing {
    char **paths;
    size_t count;
} listing;

static bool is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static bool is_stray(const char *path)
{
    content found;
    return content_of_file(path, &found) == DEPUTY_OK && found.kind == CONTENT_OTHER;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "__MACOSX") != 0;
}

static deputy_status list_folder(pool *p, const char *folder, listing *out)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_visible, platform_compare_names);
    if (count < 0) {
        deputy_status status = fail_errno("cannot read the samples folder %s", folder);
        return status == DEPUTY_FAILED ? DEPUTY_INVALID : status;
    }
    *out = (listing){POOL_NEW(p, char *, count), (size_t)count};
    for (int i = 0; i < count; i++) {
        if (out->paths)
            out->paths[i] = pool_format(p, "%s/%s", folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return p->failed ? fail_memory() : DEPUTY_OK;
}

/* Only running out of memory ends the reading. */
static deputy_status note(reader *r, deputy_status status)
{
    if (status == DEPUTY_OK || status == DEPUTY_NO_MEMORY)
        return status;
    if (r->refused++ == 0)
        text_format(r->first_refusal, sizeof r->first_refusal, "%s", status_message());
    return DEPUTY_OK;
}

static deputy_status visit_paths(reader *r, const char *sample, bool one_file)
{
    deputy_status status = DEPUTY_OK;
    uint32_t done = 0;
    for (; done < r->input_count && status == DEPUTY_OK; done++) {
        input_request request = {&r->inputs[done], r->scale, done, one_file && r->input_count > 1};
        status = input_read(one_file ? sample : r->paths[done], &request, &r->buffers[done]);
    }
    if (status == DEPUTY_OK) {
        r->visited++;
        r->enough = !r->visit(r->user, sample + strlen(r->folder) + 1, r->buffers);
    }
    while (done > 0)
        free(r->buffers[--done].data);
    return status;
}

/* A file's name cannot hold every character that an input's can, so any sign matches any other. */
static bool is_named_for(const char *path, const char *input)
{
    const char *name = strrchr(path, '/') + 1, *dot = strrchr(name, '.');
    size_t length = dot ? (size_t)(dot - name) : strlen(name);
    if (length != strlen(input))
        return false;
    for (size_t i = 0; i < length; i++)
        if (name[i] != input[i] && !(ispunct((uint8_t)name[i]) && ispunct((uint8_t)input[i])))
            return false;
    return true;
}

/* Files named after inputs go to those inputs, and the rest to the rest, in order. */
static deputy_status assign_files(reader *r, const char *folder, listing files)
{
    size_t left = files.count, wanted = r->input_count;
    for (uint32_t i = 0; i < r->input_count; i++) {
        r->paths[i] = NULL;
        for (size_t f = 0; f < files.count && !r->paths[i]; f++) {
            if (files.paths[f] && is_named_for(files.paths[f], r->inputs[i].name)) {
                r->paths[i] = files.paths[f];
                files.paths[f] = NULL;
                left--;
                wanted--;
            }
        }
    }
    if (wanted && left != wanted)
        return fail(DEPUTY_INVALID, "%s holds %zu files for %u inputs; name each after its input",
                    folder, files.count, r->input_count);
    for (size_t i = 0, f = 0; i < r->input_count; i++)
        while (!r->paths[i])
            r->paths[i] = files.paths[f++];
    return DEPUTY_OK;
}

static deputy_status read_subfolder(reader *r, pool *p, const char *folder)
{
    listing all, files;
    TRY(list_folder(p, folder, &all));
    files = (listing){all.paths, 0};
    for (size_t i = 0; i < all.count; i++)
        if (!is_stray(all.paths[i]))
            files.paths[files.count++] = all.paths[i];
    if (r->input_count > 1 && files.count > 1) {
        TRY(assign_files(r, folder, files));
        return visit_paths(r, folder, false);
    }
    /* With one input, this also reads a folder for each class. */
    for (size_t i = 0; i < files.count && !r->enough; i++)
        TRY(note(r, visit_paths(r, files.paths[i], true)));
    return DEPUTY_OK;
}

static deputy_status read_folder(reader *r, pool *p)
{
    listing all;
    r->paths = POOL_NEW(p, const char *, r->input_count);
    r->buffers = POOL_NEW(p, deputy_buffer, r->input_count);
    TRY(list_folder(p, r->folder, &all));
    for (size_t i = 0; i < all.count && !r->enough; i++) {
        if (is_folder(all.paths[i]))
            TRY(note(r, read_subfolder(r, p, all.paths[i])));
        else if (!is_stray(all.paths[i]))
            TRY(note(r, visit_paths(r, all.paths[i], true)));
    }
    if (r->visited == 0)
        return fail(DEPUTY_INVALID, "the samples folder %s gives no sample: %s", r->folder,
                    r->refused ? r->first_refusal : "it holds no array, image or WAV sound");
    if (r->refused)
        log_line(DEPUTY_LOG_WARNING, "passed over %zu of %zu samples, the first because of %s",
                 r->refused, r->refused + r->visited, r->first_refusal);
    return DEPUTY_OK;
}

deputy_status samples_read(const char *folder, const deputy_tensor *inputs, uint32_t input_count,
                           pixel_scale scale, sample_visitor *visit, void *user)
{
    reader r = {.folder = folder,
                .inputs = inputs,
                .input_count = input_count,
                .scale = scale,
                .visit = visit,
                .user = user};
    pool p = {0};
    deputy_status status = read_folder(&r, &p);
    pool_free(&p);
    return status;
}
