/* Keeps in float the layers whose quantisation costs the outputs most, for the time that it saves.
 * Every layer loses about as much of its own result, so only the outputs can rank them. Each is
 * therefore tried alone in int8, on cpu, which needs no device and no vendor's compiler. */
#ifndef DEPUTY_TUNE_SENSITIVITY_H
#define DEPUTY_TUNE_SENSITIVITY_H

#include "tune/accuracy.h"

/* The ranking, which later failures on the same target use again. It starts zeroed. */
typedef struct sensitivity {
    int target;
    uint32_t *rank_of; /* For each group. Those of one layer share a rank, and 0 is the worst. */
    uint32_t rank_count;
    pool pool;
} sensitivity;

/* `*out_has_kept` is false if quantisation is not what makes the plan fail. Otherwise some more
 * layers are now in float, or off their target if that has no floats. */
MUST_CHECK deputy_status sensitivity_keep_floats(sensitivity *s, accuracy *acc, findings *f,
                                                 const plan *p, const assessment *failed,
                                                 bool *out_has_kept);
/* Whether the plan quantises, and cpu is about as far off with the same layers in int8. */
MUST_CHECK deputy_status sensitivity_explains(const accuracy *acc, const plan *p,
                                              const assessment *judged, bool *out);

#endif
