#include "files/marking.h"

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

static bool is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

deputy_status marking_open(marking *k, const char *path, int offset)
{
    k->path = path;
    k->offset = offset;
    k->masks = is_folder(path);
    if (k->masks)
        return DEPUTY_OK;
    if (file_read_text(path, MAX_LIST_BYTES, &k->text) != DEPUTY_OK)
        return status_context(DEPUTY_INVALID, "truth");
    return status_context(truth_parse(&k->pool, k->text, &k->table), "%s", path);
}

void marking_close(marking *k)
{
    free(k->text);
    pool_free(&k->pool);
}

bool marking_is_mask(const char *truth_path, const char *sample)
{
    return truth_path && strstr(sample, MASK_MARK ".") && is_folder(truth_path);
}

static deputy_status find_classes(const marking *k, const deputy_tensor *outputs, uint32_t count,
                                  class_view *out)
{
    for (uint32_t i = 0; i < count; i++)
        if (classes_of(&outputs[i], out) && classes_are_map(out) == k->masks &&
            (!k->masks || out->class_count <= MAX_MAP_CLASSES))
            return DEPUTY_OK;
    return fail(DEPUTY_INVALID, "the truth is %s, but no output of the model is %s",
                k->masks ? "a folder of masks" : "a table of classes",
                k->masks ? "a map of classes" : "a list of scores");
}

static deputy_status note_unknown(marks *m, const char *sample)
{
    if (m->unknown++ == 0)
        text_format(m->first_unknown, sizeof m->first_unknown, "%s", sample);
    return DEPUTY_OK;
}

static deputy_status mark_class(const marking *k, const char *sample, const class_view *view,
                                marks *m)
{
    const truth_row *row = truth_find(&k->table, sample);
    if (!row || row->class_count == 0)
        return row ? DEPUTY_OK : note_unknown(m, sample);
    size_t answer = class_at(view, 0);
    bool right = false;
    for (uint32_t i = 0; i < row->class_count; i++) {
        int64_t wanted = (int64_t)row->classes[i] + k->offset;
        if (wanted < 0 || (size_t)wanted >= view->class_count)
            return fail(DEPUTY_INVALID,
                        "%s gives class %d, but the model has %zu; see --truth-offset", k->path,
                        row->classes[i], view->class_count);
        right = right || (size_t)wanted == answer;
    }
    m->marked++;
    m->right += right;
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
static void count_pixels(const marking *k, const class_view *view, const image *mask, marks *m)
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
            m->either[wanted]++;
            (answer == (size_t)wanted ? m->both : m->either)[answer]++;
        }
    }
}

static deputy_status mark_map(const marking *k, const char *sample, const class_view *view,
                              marks *m)
{
    char path[PATH_MAX];
    if (!find_mask(k, sample, path))
        return note_unknown(m, sample);
    void *data = NULL;
    size_t bytes = 0;
    TRY(file_read(path, MAX_MASK_BYTES, &data, &bytes));
    image mask;
    deputy_status status = status_context(image_parse_mask(data, bytes, &mask), "%s", path);
    if (status == DEPUTY_OK)
        count_pixels(k, view, &mask, m);
    m->marked++;
    free(mask.pixels);
    free(data);
    return status;
}

deputy_status marking_add(const marking *k, const char *sample, const deputy_tensor *outputs,
                          uint32_t count, marks *to)
{
    class_view view;
    TRY(find_classes(k, outputs, count, &view));
    to->output = (uint32_t)(view.tensor - outputs);
    return k->masks ? mark_map(k, sample, &view, to) : mark_class(k, sample, &view, to);
}

deputy_status marking_finish(const marking *k, const marks *m)
{
    const char *rule = k->masks ? "the mask of NAME.jpg is NAME.png or NAME_mask.png"
                                : "a line has a sample's name, and then its class numbers";
    if (m->marked == 0)
        return fail(DEPUTY_INVALID, "%s has the truth for none of the samples; %s", k->path, rule);
    if (m->unknown)
        log_line(DEPUTY_LOG_WARNING, "%s has no truth for %zu of the samples, such as %s; %s",
                 k->path, m->unknown, m->first_unknown, rule);
    return DEPUTY_OK;
}

double marking_score(const marking *k, const marks *m)
{
    if (!k->masks)
        return (double)m->right / (double)m->marked;
    double sum = 0, present = 0;
    for (size_t c = 0; c < MAX_MAP_CLASSES; c++) {
        if (m->either[c]) {
            sum += (double)m->both[c] / (double)m->either[c];
            present++;
        }
    }
    return present > 0 ? sum / present : NAN;
}

const char *marking_measure(const marking *k)
{
    return k->masks ? "miou" : "top1";
}

double marking_drop(double host_score, double plan_score)
{
    return round((host_score - plan_score) * 1e6) / 1e6;
}
