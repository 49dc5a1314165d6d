/* Runs a written model in its own host, and holds its answers against the original's. */
#ifndef DEPUTY_APP_EXPORT_EXAMINER_H
#define DEPUTY_APP_EXPORT_EXAMINER_H

#include "app/export/original.h"
#include "check/acceptance.h"
#include "check/criteria.h"

/* Set `of`, and zero the rest. It must be closed. */
typedef struct examiner {
    const original *of;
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
    char complaint[MESSAGE_SIZE / 2]; /* About the worst part, unless the model is accepted. */
} verdict;

/* Keeps real inputs, unless it has them already or has no more room. */
MUST_CHECK deputy_status examiner_add(examiner *e, const deputy_buffer *inputs);
void examiner_close(examiner *e);

/* Makes up inputs for as long as the evidence is too little. It fails if the model does not load or
 * run, or has other ports than the original. Close the verdict even then. */
MUST_CHECK deputy_status examiner_judge(examiner *e, const void *model, size_t bytes, verdict *out);
void verdict_close(verdict *v);

#endif
