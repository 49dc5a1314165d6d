/* A model on its way to a file, and the passes that have changed it so far. */
#ifndef DEPUTY_APP_EXPORT_DRAFT_H
#define DEPUTY_APP_EXPORT_DRAFT_H

#include "app/export/original.h"
#include "rewrite/variant.h"

#define MOST_DRAFT_PASSES 64

typedef struct draft {
    graph *graph;
    const char *passes[MOST_DRAFT_PASSES];
    uint32_t pass_count;
} draft;

/* Every draft must be closed. */
draft draft_of(graph *g);
draft draft_copy(const draft *d);
void draft_close(draft *d);
/* Gives the draft a graph of its own, whose names and numbers may be changed. */
MUST_CHECK deputy_status draft_unshare(draft *d);

/* Closes a variant of the draft's graph, and takes its result unless `status` is a failure. Gives
 * `status`. */
deputy_status draft_take(draft *d, variant *v, deputy_status status);
MUST_CHECK deputy_status draft_apply(draft *d, const rewrite_pass *pass, void *context);

/* Leaves only the format's standard ops and no loops, wherever it can. */
MUST_CHECK deputy_status draft_standardise(draft *d);
/* An op that has no translation is first replaced by equivalents that have one. */
MUST_CHECK deputy_status draft_translate(draft *d);

/* The model's bytes, with the original's names for its ports. The caller frees them. */
MUST_CHECK deputy_status draft_write(const draft *d, const original *of, void **out_model,
                                     size_t *out_bytes);

#endif
