/* What plans are judged against: samples, the standby's answers to them, and its own noise. */
#ifndef DEPUTY_TUNE_REFERENCE_H
#define DEPUTY_TUNE_REFERENCE_H

#include "run/compare.h"
#include "tune/trials.h"

typedef enum nature {
    CONTINUOUS,
    CHOSEN, /* By an ArgMax or the like. The tensors that feed the choice are judged as well. */
    EXACT,  /* Integer arithmetic, which has no rounding to allow for. */
} nature;

/* Which of the reference's samples to try. With none, a plan is only compiled. */
typedef struct sample_subset {
    uint8_t samples[MAX_SAMPLES];
    uint32_t count;
} sample_subset;

/* Set the first three, and zero the rest. It stays empty until a plan needs it. */
typedef struct reference {
    const tuning_problem *problem;
    trials *trials;
    const findings *findings;

    int32_t *tensors; /* The region's outputs, and then the feeds of choices and faint outputs. */
    nature *natures;
    uint32_t tensor_count;
    bool *makes_choice; /* For each group. */
    double *least_norms;

    sample *samples[MAX_SAMPLES];
    sample *answers[MAX_SAMPLES];
    uint32_t count, real_count;

    /* For each sample and tensor, how far cpu's other kernels are off. NULL until it is needed. */
    difference *floor;
    bool floor_was_tried;
    pool pool;
} reference;

/* Both do nothing the second time. After a failure the reference can only be destroyed. */
MUST_CHECK deputy_status reference_make(reference *ref);
MUST_CHECK deputy_status reference_measure_floor(reference *ref);
/* A search stops at the first plan that passes, which on few samples may be luck. So once a plan
 * has been wrong, this adds as many samples as are cheap. */
MUST_CHECK deputy_status reference_widen(reference *ref);
void reference_destroy(reference *ref);

const sample *reference_sample(const reference *ref, uint32_t i);
/* How far right engines may differ on tensor `k` however small its values are. Usually 0. */
double reference_rounding(const reference *ref, uint32_t k);
/* Compares the trial's latest outputs with the answers to sample `i`, into that row of `table`. */
void reference_compare(const reference *ref, const trial *loaded, uint32_t i, difference *table);

#endif
