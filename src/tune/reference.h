/* What plans are judged against: samples, the standby's answers to them, and its own noise. */
#ifndef DEPUTY_TUNE_REFERENCE_H
#define DEPUTY_TUNE_REFERENCE_H

#include "check/acceptance.h"
#include "check/compare.h"
#include "check/criteria.h"
#include "tune/trials.h"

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

    /* The region's outputs, and then the feeds of its choices and of its faint probabilities. */
    int32_t *tensors;
    uint32_t tensor_count;
    criteria *criteria;     /* For those tensors on the standby, with no noise floor. */
    deputy_buffer *buffers; /* Room for one run's tensors. */

    sample *samples[MAX_SAMPLES];
    sample *answers[MAX_SAMPLES];
    uint32_t count, real_count;
    uint32_t room;       /* How many samples there is the memory to hold. */
    uint64_t last_seed;  /* Of the synthetic samples so far. */
    bool folder_is_held; /* Every sample of the folder is among those above. */

    /* For each part, how far cpu's other kernels are off. NULL until it is needed. */
    error_tally *floor;
    bool floor_was_tried;
    pool pool;
} reference;

/* Both do nothing the second time. After a failure the reference can only be destroyed. */
MUST_CHECK deputy_status reference_make(reference *ref);
MUST_CHECK deputy_status reference_measure_floor(reference *ref);
void reference_destroy(reference *ref);

const sample *reference_sample(const reference *ref, uint32_t i);
/* Whether it holds the sample, or may not judge on it since the ranges for int8 come from it. */
bool reference_has(const reference *ref, hash digest);
/* Ranges that suit real inputs need not suit made-up ones, which then show nothing. */
bool reference_wants_synthetic(const reference *ref, uint32_t real_count);
part_evidence reference_evidence(const reference *ref, uint32_t part_number);
/* How many samples the standby answers in this time, within the usual least and most. */
uint32_t reference_affordable(const reference *ref, double ns);

/* Loads the whole region on cpu, with the reference's tensors as its outputs. `*out` is NULL if the
 * model does not load on the noise floor's kernels. */
MUST_CHECK deputy_status reference_load_standby(reference *ref, bool is_noise_floor, trial **out);
/* The first `count` outputs of the trial's latest run. They are valid until the next call. */
const deputy_buffer *reference_outputs(const reference *ref, const trial *loaded, uint32_t count);
/* Runs the noise floor's trial, and pools how far it is from `answer`. */
MUST_CHECK deputy_status reference_add_to_floor(reference *ref, trial *other, const sample *inputs,
                                                const sample *answer);

/* Gives `visit` each sample of the folder that the reference lacks, until it clears `*out_goes_on`
 * or fails. The sample is borrowed. */
typedef deputy_status folder_visitor(void *user, sample *inputs, bool *out_goes_on);
MUST_CHECK deputy_status reference_read_folder(reference *ref, folder_visitor *visit, void *user);
sample *reference_synthesize(reference *ref); /* A new one each time. NULL when out of memory. */
/* Holds a sample and its answer, in place of the nth from the end if there is no room. Returns its
 * number. */
uint8_t reference_adopt(reference *ref, sample *inputs, sample *answer, uint32_t nth);

#endif
