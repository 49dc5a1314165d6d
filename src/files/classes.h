/* Reads an output as classes: one set of scores, or a map with a class for each pixel. */
#ifndef DEPUTY_FILES_CLASSES_H
#define DEPUTY_FILES_CLASSES_H

#include <deputy/backend.h>

#define MAX_MAP_CLASSES 256

typedef struct class_view {
    const deputy_tensor *tensor;
    size_t width, height; /* Both are 1 for one set of scores. */
    size_t class_count;
    /* A pixel has this many: 1 if it is a probability, and 0 if a class number. */
    size_t score_count;
    bool planar;
} class_view;

/* False if the tensor, which has data, is neither. */
bool classes_of(const deputy_tensor *tensor, class_view *out);
bool classes_are_map(const class_view *view);
double class_score(const class_view *view, size_t pixel, size_t class_number);
/* The first of the best, below class_count. */
size_t class_at(const class_view *view, size_t pixel);

#endif
