#include "hosts/litert/weights.h"

#include "base/text.h"
#include "os/system_mapping.h"

#include <stdlib.h>
#include <string.h>

/* A sample is made of runs of one cache line, and has about this many bytes for a whole region. */
#define RUN_BYTES 64
#define SAMPLE_BYTES 16384

static bool is_constant(const TfLiteTensor *tensor)
{
    return tensor->allocation_type == TFLITE_CONSTANT && tensor->data;
}

/* Looks the address up, unless the latest answer covers it. */
static const system_mapping *mapping_of(const void *address, system_mapping *latest)
{
    if ((uintptr_t)address < latest->start || (uintptr_t)address >= latest->end)
        *latest = system_find_mapping(address);
    return latest;
}

/* The host leaves most constants and names where they are in the model. */
static bool find_model_file(const TfLiteContext *context, system_mapping *out)
{
    for (size_t t = 0; t < context->tensors_size; t++) {
        const TfLiteTensor *tensor = &context->tensors[t];
        const void *address = is_constant(tensor) ? tensor->data : tensor->name;
        if (address && mapping_of(address, out)->is_file)
            return true;
    }
    return false;
}

/* The search starts where the last one ended, which is seldom far from the next constant. */
static bool file_holds(const system_mapping *file, const TfLiteTensor *tensor, const char **cursor)
{
    const char *start = (const char *)file->start; /* NOLINT(performance-no-int-to-ptr) */
    size_t size = file->end - file->start;
    const char *from = *cursor ? *cursor : start;
    *cursor = memmem(from, size - (size_t)(from - start), tensor->data, tensor->bytes);
    if (!*cursor)
        *cursor = memmem(start, size, tensor->data, tensor->bytes);
    return *cursor != NULL;
}

weights_memory weights_locate(const TfLiteContext *context)
{
    system_mapping file = {0};
    weights_memory found = {.is_from_file = find_model_file(context, &file)};
    system_mapping latest = file;
    const char *cursor = NULL;
    /* A converter puts the last tensor's values first in the file. */
    for (size_t t = context->tensors_size; t-- > 0;) {
        const TfLiteTensor *tensor = &context->tensors[t];
        uintptr_t address = (uintptr_t)tensor->data;
        if (!is_constant(tensor) || (file.is_file && address >= file.start && address < file.end))
            continue;
        found.is_writable |= mapping_of(tensor->data, &latest)->is_writable;
        /* The host copies a misaligned constant to the heap, where a program's own would be too. */
        if (found.is_from_file && !latest.is_file)
            found.is_from_file = file_holds(&file, tensor, &cursor);
    }
    return found;
}

bool weights_find_path(const TfLiteContext *context, char out[PATH_MAX])
{
    system_mapping file = {0};
    if (!find_model_file(context, &file))
        return false;
    const char *start = (const char *)file.start; /* NOLINT(performance-no-int-to-ptr) */
    system_mappings list = system_list_mappings_to(start, false);
    const system_mapping *m = system_mapping_of(&list, start, 0);
    /* A name may also lie in a library, and a model in an archive. */
    bool is_model = m && m->path && m->offset == 0 && memcmp(start + 4, "TFL3", 4) == 0;
    if (is_model)
        text_format(out, PATH_MAX, "%s", m->path);
    system_free_mappings(&list);
    return is_model;
}

/* ---- Watching ------------------------------------------------------------------------------- */

typedef struct sampled_run {
    const char *place;
    size_t bytes;
    char values[RUN_BYTES];
} sampled_run;

struct weights_watch {
    const deputy_graph *view;
    hash whole;
    size_t run_count;
    sampled_run runs[];
};

static size_t runs_in(const deputy_tensor *tensor)
{
    return tensor->data ? (tensor->bytes + RUN_BYTES - 1) / RUN_BYTES : 0;
}

/* Spreads up to `most` runs evenly over each constant, and gives their number. `out` may be NULL.
 */
static size_t place_runs(const deputy_graph *view, size_t most, sampled_run *out)
{
    size_t total = 0;
    for (uint32_t t = 0; t < view->tensor_count; t++) {
        const deputy_tensor *tensor = &view->tensors[t];
        size_t all = runs_in(tensor);
        size_t count = all < most ? all : most;
        for (size_t i = 0; out && i < count; i++) {
            size_t offset = (2 * i + 1) * all / (2 * count) * RUN_BYTES;
            size_t left = tensor->bytes - offset;
            out[total + i] = (sampled_run){.place = (const char *)tensor->data + offset,
                                           .bytes = left < RUN_BYTES ? left : RUN_BYTES};
        }
        total += count;
    }
    return total;
}

static hash hash_constants(const deputy_graph *view)
{
    hash h = HASH_START;
    for (uint32_t t = 0; t < view->tensor_count; t++)
        if (view->tensors[t].data)
            h = hash_bytes(h, view->tensors[t].data, view->tensors[t].bytes);
    return h;
}

deputy_status weights_watch_create(const deputy_graph *view, weights_watch **out)
{
    size_t most = SAMPLE_BYTES / RUN_BYTES;
    while (most > 1 && place_runs(view, most, NULL) > SAMPLE_BYTES / RUN_BYTES)
        most /= 2;
    weights_watch *watch = *out =
        malloc(sizeof *watch + place_runs(view, most, NULL) * sizeof *watch->runs);
    if (!watch)
        return fail_memory();
    watch->view = view;
    watch->run_count = place_runs(view, most, watch->runs);
    weights_watch_restart(watch);
    return DEPUTY_OK;
}

void weights_watch_destroy(weights_watch *watch)
{
    free(watch);
}

void weights_watch_restart(weights_watch *watch)
{
    watch->whole = hash_constants(watch->view);
    for (sampled_run *run = watch->runs; run < watch->runs + watch->run_count; run++)
        memcpy(run->values, run->place, run->bytes);
}

bool weights_have_changed(const weights_watch *watch, bool is_thorough)
{
    if (is_thorough)
        return !hash_equal(watch->whole, hash_constants(watch->view));
    for (const sampled_run *run = watch->runs; run < watch->runs + watch->run_count; run++)
        if (memcmp(run->values, run->place, run->bytes) != 0)
            return true;
    return false;
}
