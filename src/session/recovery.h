/* Carries out what policy/ decides when a backend faults, when the device is hot, and when the
 * options change. docs/faults.md and docs/field.md give the rules. */
#ifndef DEPUTY_SESSION_RECOVERY_H
#define DEPUTY_SESSION_RECOVERY_H

#include "session/settings.h"
#include "session/slot_table.h"

/* What the tuner must allow for in every plan. Its `avoided` is left NULL. */
steering recovery_steering_locked(const slot_table *t);

/* Plans again wherever the steering may have changed the best plan. Plans that use a backend in
 * `unfit`, which has a bit for each, stop serving at once. */
void recovery_replan_locked(slot_table *t, uint32_t unfit);
/* Has the plans follow the options that are in force, if they do not already. */
void recovery_follow_settings(slot_table *t, settings *s);

/* For a fault of the record's present plan. */
void recovery_after_fault_locked(slot_table *t, slot_record *record, const outcome *what);
/* For a call that the record's loaded plan answered without one. */
void recovery_after_good_call_locked(slot_table *t, slot_record *record, bool was_checked);
/* For the plan that the tuner has just made for the record. */
void recovery_after_tuning_locked(slot_table *t, slot_record *record);

/* Ends the pauses that have run out, and gives the time at which the next one will. */
int64_t recovery_resume_locked(slot_table *t, int64_t now);

#endif
