#include "agreement.h"

#include "files/classes.h"
#include "graph/tensor.h"

#include <math.h>

static void add_classes(agreement *a, const deputy_tensor *got, const deputy_tensor *wanted)
{
    class_view ours, theirs;
    if (!shape_equal(&got->shape, &wanted->shape) || !classes_of(got, &ours) ||
        !classes_of(wanted, &theirs))
        return;
    for (size_t i = 0; i < ours.width * ours.height; i++, a->places++)
        a->same_class += class_at(&ours, i) == class_at(&theirs, i);
}

deputy_status agreement_add(agreement *each_output, const model *got, const model *wanted)
{
    for (uint32_t i = 0; i < got->output_count; i++) {
        TRY(library_call(deputy_difference_add(&each_output[i].difference, &got->output_ports[i],
                                               &got->answers[i], &wanted->answers[i])));
        add_classes(&each_output[i], &got->outputs[i], &wanted->outputs[i]);
    }
    return DEPUTY_OK;
}

double agreement_top1(const agreement *a)
{
    return a->places ? (double)a->same_class / (double)a->places : NAN;
}
