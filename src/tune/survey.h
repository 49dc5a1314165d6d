/* Errors layer by layer. A group's own error is what it makes of the standby's inputs. Its
 * inherited error is how far off its inputs are when all before it runs on the target too. */
#ifndef DEPUTY_TUNE_SURVEY_H
#define DEPUTY_TUNE_SURVEY_H

#include "tune/reference.h"

/* Records the own error of each chosen group in its cell, and rejects nothing. It uses the
 * `telling` samples first. A group that the target cannot run by itself stays unmeasured. */
MUST_CHECK deputy_status survey_groups(const reference *ref, findings *f, int target_number,
                                       const bool *chosen, const sample_subset *telling);
/* Records the own and the inherited error of every group that the target can run. */
MUST_CHECK deputy_status survey_all(const reference *ref, findings *f, int target_number);

#endif
