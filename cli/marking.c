#include "marking.h"

#include "base/text.h"
#include "files/image.h"
#include "files/labels.h"
#include "journal/log.h"
#include "os/file.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MASK_MARK "_mask"
#define MAX_MASK_BYTES (256 << 20)
#define UNLABELLED 255 /* As in PASCAL VOC and Cityscapes. */

deputy_status marking_open(marking *k, const char *path, int offset)
{
    struct stat about;
    k->path = path;
    k->offset = offset;
    k->masks = stat(path, &about) == 0 && S_ISDIR(about.st_mode);
    if (k->masks)
        return DEPUTY_OK;
    if (file_read_text(path, MAX_LIST_BYTES, &k->text) != DEPUTY_OK)
        return status_context(DEPUTY_INVALID, "--truth");
    return status_context(truth_parse(&k->pool, k->text, &k->table), "%s", path);
}

void marking_close(marking *k)
{
    free(k->text);
    pool_free(&k->pool);
}

bool marking_is_mask(const marking *k, const char *sample)
{
    return k->masks && strstr(sample, MASK_MARK ".");
}

static deputy_status find_classes(const marking *k, const model *m, class_view *out)
{
    for (uint32_t i = 0; i < m->output_count; i++)
        if (classes_of(&m->outputs[i], out) && classes_are_map(out) == k->masks &&
            (!k->masks || out->class_count <= MAX_MAP_CLASSES))
            return DEPUTY_OK;
    return fail(DEPUTY_INVALID, "--truth is %s, but no output of the model is %s",
                k->masks ? "a folder of masks" : "a table of classes",
                k->masks ? "a map of classes" : "a list of scores");
}

static deputy_status note_unknown(marking *k, const char *sample)
{
    if (k->unknown++ == 0)
        k->first_unknown = pool_text(&k->pool, sample);
    return k->first_unknown ? DEPUTY_OK : fail_memory();
}

static deputy_status mark_class(marking *k, const char *sample, const class_view views[SIDES])
{
    const truth_row *row = truth_find(&k->table, sample);
    if (!row || row->class_count == 0)
        return row ? DEPUTY_OK : note_unknown(k, sample);
    k->marked++;
    for (int side = 0; side < SIDES; side++) {
        size_t answer = class_at(&views[side], 0);
        bool right = false;
        for (uint32_t i = 0; i < row->class_count; i++) {
            int64_t wanted = (int64_t)row->classes[i] + k->offset;
            if (wanted < 0 || (size_t)wanted >= views[side].class_count)
                return fail(DEPUTY_INVALID,
                            "%s gives class %d, but the model has %zu; see --truth-offset", k->path,
                            row->classes[i], views[side].class_count);
            right = right || (size_t)wanted == answer;
        }
        k->sides[side].right += right;
    }
    return DEPUTY_OK;
}

static bool find_mask(const marking *k, const char *sample, char path[PATH_MAX])
{
    static const char *const endings[] = {MASK_MARK ".png", MASK_MARK ".pgm", ".png", ".pgm"};
    const char *dot = strrchr(sample, '.');
    int stem = (int)(dot ? (size_t)(dot - sample) : strlen(sample));
    struct stat about;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (stat(text_format(path, PATH_MAX, "%s/%.*s%s", k->path, stem, sample, endings[i]),
                 &about) == 0)
            return true;
    return false;
}

/* The answer is stretched over the mask, so that the truth stays as it was drawn. */
static void count_pixels(marking *k, int side, const class_view *view, const image *mask)
{
    for (size_t y = 0; y < (size_t)mask->height; y++) {
        size_t row = (2 * y + 1) * view->height / (2 * (size_t)mask->height);
        for (size_t x = 0; x < (size_t)mask->width; x++) {
            int stored = mask->pixels[y * mask->width + x], wanted = stored + k->offset;
            if (stored == UNLABELLED && view->class_count == 2)
                wanted = 1; /* White on black. */
            else if (stored == UNLABELLED || wanted < 0 || wanted >= MAX_MAP_CLASSES)
                continue;
            size_t column = (2 * x + 1) * view->width / (2 * (size_t)mask->width);
            size_t answer = class_at(view, row * view->width + column);
            k->sides[side].either[wanted]++;
            (answer == (size_t)wanted ? k->sides[side].both : k->sides[side].either)[answer]++;
        }
    }
}

static deputy_status mark_map(marking *k, const char *sample, const class_view views[SIDES])
{
    char path[PATH_MAX];
    if (!find_mask(k, sample, path))
        return note_unknown(k, sample);
    void *data = NULL;
    size_t bytes = 0;
    TRY(file_read(path, MAX_MASK_BYTES, &data, &bytes));
    image mask;
    deputy_status status = status_context(image_parse_mask(data, bytes, &mask), "%s", path);
    for (int side = 0; side < SIDES && status == DEPUTY_OK; side++)
        count_pixels(k, side, &views[side], &mask);
    k->marked++;
    free(mask.pixels);
    free(data);
    return status;
}

deputy_status marking_add(marking *k, const char *sample, const model models[SIDES])
{
    class_view views[SIDES];
    for (int side = 0; side < SIDES; side++)
        TRY(find_classes(k, &models[side], &views[side]));
    return k->masks ? mark_map(k, sample, views) : mark_class(k, sample, views);
}

deputy_status marking_finish(const marking *k)
{
    const char *rule = k->masks ? "the mask of NAME.jpg is NAME.png or NAME_mask.png"
                                : "a line has a sample's name, and then its class numbers";
    if (k->marked == 0)
        return fail(DEPUTY_INVALID, "%s has the truth for none of the samples; %s", k->path, rule);
    if (k->unknown)
        log_line(DEPUTY_LOG_WARNING, "%s has no truth for %zu of the samples, such as %s; %s",
                 k->path, k->unknown, k->first_unknown, rule);
    return DEPUTY_OK;
}

double marking_score(const marking *k, int side)
{
    if (!k->masks)
        return (double)k->sides[side].right / (double)k->marked;
    double sum = 0, present = 0;
    for (size_t c = 0; c < MAX_MAP_CLASSES; c++) {
        if (k->sides[side].either[c]) {
            sum += (double)k->sides[side].both[c] / (double)k->sides[side].either[c];
            present++;
        }
    }
    return present > 0 ? sum / present : NAN;
}
