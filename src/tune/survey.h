/* Errors layer by layer. A group's own error is what it makes of the standby's inputs. Its
 * inherited error is how far off its inputs are when all before it runs on the target too. */
#ifndef DEPUTY_TUNE_SURVEY_H
#define DEPUTY_TUNE_SURVEY_H

#include "tune/reference.h"

/* Measures the own and inherited errors of every group. */
MUST_CHECK deputy_status survey_all(const reference *ref, findings *f, int target_number);
/* Measures one group's own error, on one sample. */
MUST_CHECK deputy_status survey_group(const reference *ref, findings *f, int target_number,
                                      uint32_t g, uint8_t sample_number);
/* Measures the own error of each group of the op that the target may still have, until late. */
MUST_CHECK deputy_status survey_op(const reference *ref, findings *f, int target_number,
                                   const char *op, const sample_subset *which);
/* The largest own error in quantisation steps. NaN unless it is measured, on 8 bits or fewer. */
double survey_error_steps(const grouping *gs, const findings *f, uint32_t g, int target_number);

#endif
