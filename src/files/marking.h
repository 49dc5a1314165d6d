/* Marks a model's answers against ground truth, for `deputy check` and for the tuner alike. */
#ifndef DEPUTY_FILES_MARKING_H
#define DEPUTY_FILES_MARKING_H

#include "files/classes.h"
#include "files/truth.h"

typedef struct marking {
    const char *path;
    bool masks; /* `path` is a folder of them, rather than a table. */
    int offset; /* Added to the truth's class numbers. */
    char *text;
    truth table;
    pool pool;
} marking;

/* What one way of running the model has scored so far. It starts zeroed. */
typedef struct marks {
    size_t marked;  /* Samples for which there was a truth. */
    size_t unknown; /* Those that the truth does not mention, and the first of them. */
    char first_unknown[200];
    uint32_t output; /* The one that was read as classes. */
    size_t right;
    size_t both[MAX_MAP_CLASSES], either[MAX_MAP_CLASSES]; /* Pixels of each class. */
} marks;

/* Zero it first, and close it even if this fails. It borrows `path`. */
MUST_CHECK deputy_status marking_open(marking *k, const char *path, int offset);
void marking_close(marking *k);

/* A mask may lie beside its image, and is then no sample. `truth_path` may be NULL. */
bool marking_is_mask(const char *truth_path, const char *sample);
/* `outputs` are all of the model's, with the shapes and the data of its answer to the sample. */
MUST_CHECK deputy_status marking_add(const marking *k, const char *sample,
                                     const deputy_tensor *outputs, uint32_t count, marks *to);
/* Warns of samples that had no truth, and fails if none had any. */
MUST_CHECK deputy_status marking_finish(const marking *k, const marks *m);
/* Top-1 accuracy, or for masks mIoU. */
double marking_score(const marking *k, const marks *m);
const char *marking_measure(const marking *k); /* "top1" or "miou" */
/* How far the score has fallen. It is rounded, so that 1 sample in 100 is no more than 0.01. */
double marking_drop(double host_score, double plan_score);

#endif
