#include "files/classes.h"

#include "graph/tensor.h"

bool classes_of(const deputy_tensor *tensor, class_view *out)
{
    size_t long_axes[DEPUTY_MAX_RANK], count = 0;
    for (int32_t i = 0; i < tensor->shape.rank; i++)
        if (tensor->shape.dims[i] != 1)
            long_axes[count++] = (size_t)tensor->shape.dims[i];
    bool numbers = !type_is_float(tensor->type) && tensor->quantization.count == 0;
    bool batched = tensor->shape.rank > 1 && tensor->shape.dims[0] != 1;
    if (tensor->bytes == 0 || tensor->type == DEPUTY_COMPLEX64 || (batched && !numbers))
        return false;
    if (count == 1 && (!numbers || type_bits(tensor->type) == 8)) {
        *out = (class_view){tensor, 1, 1, long_axes[0], long_axes[0], false};
    } else if (count == 2 && (numbers || tensor->shape.rank == 4)) {
        *out = (class_view){tensor,   long_axes[1], long_axes[0], numbers ? MAX_MAP_CLASSES : 2,
                            !numbers, false};
    } else if (count == 3 && tensor->shape.rank == 4) {
        /* A map's two sides are usually equal, or else longer than the list of classes. */
        bool planar = long_axes[0] != long_axes[1] &&
                      (long_axes[1] == long_axes[2] || long_axes[0] < long_axes[2]);
        size_t classes = long_axes[planar ? 0 : 2];
        *out = (class_view){tensor, long_axes[1 + planar], long_axes[planar], classes, classes,
                            planar};
    } else {
        return false;
    }
    return true;
}

bool classes_are_map(const class_view *view)
{
    return view->width > 1;
}

double class_score(const class_view *view, size_t pixel, size_t class_number)
{
    size_t stride = view->score_count ? view->score_count : 1;
    size_t at = view->planar ? class_number * view->width * view->height + pixel
                             : pixel * stride + class_number;
    double value = 0;
    tensor_read(view->tensor, view->tensor->data, at, 1, &value);
    return value;
}

size_t class_at(const class_view *view, size_t pixel)
{
    double top = class_score(view, pixel, 0);
    if (view->score_count == 0)
        return top >= 0 && top < MAX_MAP_CLASSES ? (size_t)top : MAX_MAP_CLASSES - 1;
    if (view->score_count == 1)
        return top > 0.5;
    size_t best = 0;
    for (size_t c = 1; c < view->score_count; c++) {
        double score = class_score(view, pixel, c);
        if (score > top) {
            top = score;
            best = c;
        }
    }
    return best;
}
