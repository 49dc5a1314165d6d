/* quantize=int8 for a file: the tuner's calibration and its choice of float layers, on cpu alone.
 * The model is in the file's format already, so the engine that ranks its layers also checks it. */
#ifndef DEPUTY_APP_EXPORT_CALIBRATOR_H
#define DEPUTY_APP_EXPORT_CALIBRATOR_H

#include "app/export/fitter.h"
#include "tune/real_trials.h"
#include "tune/sensitivity.h"

typedef struct calibrator {
    const graph *model; /* As the user knows it. */
    draft floats;
    target_table *table; /* It has cpu, and then cpu with the file's scheme. */
    grouping *gs;
    plan *plan;       /* It has every group on that second target. */
    sample_set calls; /* There are none. */
    tuning_problem problem;
    real_trials trials;
    findings findings;
    reference reference;
    accuracy accuracy;
    sensitivity sensitivity;
    pool pool;
} calibrator;

/* Finds the ranges on the `samples` folder. It gives NULL if the model has no float layer that the
 * scheme suits. The fitter must outlast it. Destroy it even after a failure. */
MUST_CHECK deputy_status calibrator_create(fitter *f, const draft *floats, calibrator **out);
void calibrator_destroy(calibrator *c); /* NULL is allowed. */

/* The model in int8, but for the layers that stay in float. Close it even after a failure. */
MUST_CHECK deputy_status calibrator_quantize(const calibrator *c, draft *out);
/* For when that model has failed its check. `*out_has_kept` is false if nothing is left in int8, or
 * if int8 is not the cause. */
MUST_CHECK deputy_status calibrator_keep_floats(calibrator *c, const char *complaint,
                                                bool *out_has_kept);

/* Gives how many weighted layers are in int8. `float_names`, if any, gets the others. */
uint32_t calibrator_count_layers(const calibrator *c, json_t *float_names);

#endif
