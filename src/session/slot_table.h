/* Every region and slot of a session, and the state of its backends, under one lock.
 *
 * Three kinds of thread meet here: those that call, the tuner's and the watcher's. Every planned
 * call takes the lock twice, so nothing slow is done under it: no backend is called and no file is
 * read, and the log is deferred. Only the locks of settings, executors, sample sets, helper threads
 * and the journal are taken under it. A function whose name ends in _locked needs it held. */
#ifndef DEPUTY_SESSION_SLOT_TABLE_H
#define DEPUTY_SESSION_SLOT_TABLE_H

#include "policy/allowance.h"
#include "policy/governor.h"
#include "policy/health.h"
#include "session/helper_thread.h"
#include "session/records.h"

/* Whether this start counts towards a backend's run of starts with a fault. */
typedef enum fault_note { NO_FAULT_YET, FAULT_TO_NOTE, FAULT_NOTED } fault_note;

/* What the plans must answer to, besides the options. */
typedef struct conditions {
    health health[MAX_BACKENDS];
    heat_state heat[MAX_BACKENDS];
    fault_note faults[MAX_BACKENDS];
    battery_state battery;
    bool is_near_throttling;
} conditions;

typedef struct slot_table {
    /* These need no lock. */
    journal *journal;
    helper_thread *tuner, *watcher;
    _Atomic int64_t called_ns;   /* The time of the calls that the allowance has yet to count. */
    atomic_bool has_news;        /* The governor need not wait for its next turn. */
    atomic_bool has_new_options; /* No call has checked their patterns yet. */

    pthread_mutex_t lock;
    pthread_cond_t changed; /* A job has ended, or a user has left. */
    const options *options; /* The plans follow these. */
    region_record *regions;
    int regions_made;
    conditions conditions;
    target_table targets; /* These are as the latest job found them. */
    uint32_t have_opened; /* A bit for each backend that some tuning could open. */
    allowance allowance;
    bool tuner_has_workers;
    int waiters;
    char progress[200];
} slot_table;

/* The table must be zeroed. The threads are borrowed. */
void slot_table_init(slot_table *t, helper_thread *tuner, helper_thread *watcher);
void slot_table_destroy(slot_table *t);

void slot_table_lock(slot_table *t);
void slot_table_unlock(slot_table *t);
/* Waits for `changed`, and may wake for no reason. It gives false once the deadline has passed. */
bool slot_table_wait_locked(slot_table *t, int64_t deadline);

/* The slot after `record` in the whole table, or the first if `record` is NULL. */
slot_record *slot_table_next_locked(const slot_table *t, const slot_record *record);
/* Gives the event to the record's slot, and carries out what the slot decides. */
void slot_table_step_locked(slot_table *t, slot_record *record, slot_event event);
/* Gives the slot whichever event its loaded plan's probation has led to, if any. */
void slot_table_follow_probation_locked(slot_table *t, slot_record *record);

/* Whether tuning that is not needed for a right answer may begin. A program that waits for it, or
 * that has turned background planning off, has asked for it. */
bool slot_table_can_pay_locked(slot_table *t);
/* Whether a job is waiting, or is likely to be soon. */
bool slot_table_expects_jobs_locked(const slot_table *t);

/* Keeps a record, and the plan unless that is NULL, from being freed until it is let go. */
void slot_table_hold_locked(slot_record *record, loaded_plan *loaded);
void slot_table_let_go_locked(slot_table *t, slot_record *record, loaded_plan *loaded);

typedef struct held_slot {
    slot_record *record;
    loaded_plan *loaded;
    slot_state state;
} held_slot;

/* Holds every open slot. The list ends with one whose record is NULL, and is NULL when out of
 * memory. */
held_slot *slot_table_hold_all(slot_table *t);
void slot_table_let_go_all(slot_table *t, held_slot *held);

/* As session_evict_idle. */
void slot_table_evict_idle(slot_table *t, int64_t idle_ns);

void slot_table_wake_watcher(slot_table *t);
void slot_table_set_progress(slot_table *t, const char *text);

/* Takes the region over, and numbers it. */
void slot_table_add_region(slot_table *t, region_record *r);
/* Another reference to the open region that has these nodes, or NULL. */
region_record *slot_table_share_region(slot_table *t, int subgraph, hash nodes_key);
/* Frees the subgraph's closed regions, which belong to an earlier claim or to a split that the host
 * gave up. */
void slot_table_forget_closed_regions(slot_table *t, int subgraph);
/* Cancels the region's jobs, waits until its slots are unused, and hands them over. */
slot_record *slot_table_take_slots_locked(slot_table *t, region_record *r);

#endif
