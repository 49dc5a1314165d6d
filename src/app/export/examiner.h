/* Runs a written model in its own host, and holds its answers against the original's. */
#ifndef DEPUTY_APP_EXPORT_EXAMINER_H
#define DEPUTY_APP_EXPORT_EXAMINER_H

#include "app/export/grades.h"
#include "check/acceptance.h"
#include "check/criteria.h"
#include "rewrite/quantize/calibration.h"

typedef struct examiner {
    const original *of;
    const calibration *calibration;
    sample *inputs[MAX_SAMPLES], *answers[MAX_SAMPLES];
    uint32_t count, real_count; /* The real ones come first. */
    /* The answers of the host's other kernels, which are found only once a verdict needs them. */
    sample *other_answers[MAX_SAMPLES];
    compiled *other_kernels;
    bool has_tried_other_kernels;
} examiner;

/* What one written model was found to be. */
typedef struct verdict {
    criteria *criteria;
    error_tally *tallies; /* For each part. They belong to the criteria. */
    uint32_t sample_count;
    acceptance result;
    grades grades; /* Under max_accuracy_drop, for a model that is within its budgets. */
    char complaint[MESSAGE_SIZE / 2]; /* About the worst part, unless the model is accepted. */
} verdict;

/* Reads the real inputs. With a calibration it judges models that were quantised by it: by that
 * budget, and only on real inputs that gave no range. Close it even after a failure. */
MUST_CHECK deputy_status examiner_open(const original *of, const calibration *c, examiner *out);
void examiner_close(examiner *e);

/* Makes up inputs for as long as the evidence is too little. It fails if the model does not load or
 * run, or has other ports than the original. Close the verdict even then. */
MUST_CHECK deputy_status examiner_judge(examiner *e, const void *model, size_t bytes, verdict *out);
void verdict_close(verdict *v);

#endif
