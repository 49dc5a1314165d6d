/* Fits a model to the backend that the options name. Nothing runs on that backend. */
#ifndef DEPUTY_APP_EXPORT_FITTER_H
#define DEPUTY_APP_EXPORT_FITTER_H

#include "app/export/draft.h"
#include "run/targets.h"

typedef struct fitter {
    const original *of;
    struct resources *resources; /* NULL if no backend is named, and nothing is quantised. */
    environment env;
    backend_set backends;
    target_table *table;
    int target; /* The backend's first, or its first for int8. It is cpu if none is named. */
    quantize_scheme scheme;
} fitter;

/* What the backend makes of a fitted model. */
typedef struct fit {
    uint32_t group_count, taken_count;
    json_t *refused; /* An object for each of the other groups. The caller releases it. */
} fit;

/* Fails unless the backend can be used, and takes this format. Close it even then. */
MUST_CHECK deputy_status fitter_open(const original *of, deputy_format format, fitter *out);
void fitter_close(fitter *f);

/* Gives the draft the equivalents that the backend takes in place of what it refuses. With
 * `follows_recipe` it also gets the first recipe that the backend offers for it. It fails if the
 * backend takes none of the model's work. With no backend named, it does nothing. */
MUST_CHECK deputy_status fitter_fit(fitter *f, bool follows_recipe, draft *d, fit *out);

#endif
