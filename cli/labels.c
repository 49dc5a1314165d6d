/* Tuning may take minutes, so labels that it could not use are refused before it starts. */
#include "model.h"

#include "files/marking.h"

#include <math.h>

typedef struct dry_run {
    model host;
    marking marking;
    marks marks;
} dry_run;

/* A table needs only the outputs' shapes to be checked, so the first sample's answer serves all. */
static deputy_status mark(void *user, const char *name, const deputy_buffer *inputs)
{
    dry_run *d = user;
    if (!d->host.has_run)
        TRY(model_run(&d->host, inputs));
    return marking_add(&d->marking, name, d->host.outputs, d->host.output_count, &d->marks);
}

static deputy_status try_labels(command_line *call, dry_run *d)
{
    TRY(marking_open(&d->marking, call->settings.truth, call->settings.truth_offset));
    TRY(model_open(call, NULL, DEPUTY_HOST_ALONE, &d->host));
    TRY(model_load_inputs(&d->host, STAND_IN_ZEROS));
    TRY(model_each_sample(&d->host, SIZE_MAX, mark, d));
    return d->marks.marked ? DEPUTY_OK : marking_finish(&d->marking, &d->marks);
}

deputy_status labels_check(command_line *call)
{
    const settings *s = &call->settings;
    if (isnan(s->max_accuracy_drop))
        return DEPUTY_OK;
    if (!s->samples || !s->truth)
        return fail(DEPUTY_INVALID, "--max-accuracy-drop needs %s",
                    s->samples ? "--truth, a table of the samples' classes or a folder of masks"
                               : "--samples DIR, and their labels in --truth");
    dry_run d = {0};
    deputy_status status = try_labels(call, &d);
    model_close(&d.host);
    marking_close(&d.marking);
    return status;
}
