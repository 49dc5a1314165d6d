/* What a session keeps for each region, and for each set or range of its input shapes. Unless a
 * comment says otherwise, the lock of the slot table that lists a record guards its fields. */
#ifndef DEPUTY_SESSION_RECORDS_H
#define DEPUTY_SESSION_RECORDS_H

#include "policy/ladder.h"
#include "policy/sightings.h"
#include "policy/slot.h"
#include "report/snapshot.h"
#include "session/loaded_plan.h"
#include "session/state_finder.h"
#include "tune/sizes.h"

/* Slices that have left a backend for a while. */
typedef struct avoidance {
    backend_bits *groups; /* It is `avoided` in `steering`, with room for any grouping; or NULL. */
    int64_t until;
    backoff pauses;
} avoidance;

/* What a slot for a range of shapes has besides. Until the range begins, calls leave probes and
 * widen its shapes. After that only a job changes it, and a job reads it without the lock. */
typedef struct range_record {
    shape_range *shapes;
    uint32_t number;       /* A later range of the region has a higher one. */
    uint32_t calls_wanted; /* It begins when this comes to 0. */
    uint32_t widenings;    /* How many narrower ranges had its place before it. */
    bool has_marks;        /* They are final, so that each tuning finds the same groups. */
    sample *probes[MOST_PROBES];
    uint32_t probe_count;
    hash probe_shapes[SHAPES_FOR_A_RANGE];
} range_record;

typedef struct slot_record {
    /* These need no lock. */
    struct region_record *region;
    hash shapes;
    range_record *range; /* It is NULL for one set of shapes, which `shapes` then stands for. */
    bool *seen_varying;  /* The region's, as it was when the record was made. */
    sample_set samples;
    atomic_bool cancelled;
    bool is_extra;            /* The region has had other shapes, so its tuning must be paid for. */
    _Atomic double called_ns; /* The time of its calls so far, which a plan could have saved. */
    memo memo;                /* Only jobs use it. */

    struct slot_record *next;
    slot slot;
    tuned_plan *tuned;   /* Only a job replaces it, so a job reads it without the lock. */
    loaded_plan *loaded; /* It is NULL unless the plan's slices are loaded. */
    int users;           /* The record is not freed while it has users, or a job is running. */
    bool is_covered;     /* A range's plan could answer its calls. */
    uint64_t calls;
    uint64_t last_call; /* It is the region's count of calls as of the latest with these shapes. */
    int64_t last_used;
    ladder ladders[MAX_BACKENDS];
    avoidance avoided;
    bool wants_floor; /* It collects new samples, to take the noise floor on. */
    uint32_t floors_retaken;
    deputy_status error; /* Under `strict`, calls fail with it. */
    char problem[400];   /* It explains that error, or why there is no plan. */
} slot_record;

/* A region's share of its session's limits follows from these. */
typedef struct region_size {
    double work, bytes;
} region_size;

/* Where a region stands in its model. */
typedef struct region_place {
    bool is_in_body, is_in_loop;
    bool gives_answers; /* Its outputs are simply the model's. */
    /* These are its parts of one call's error and work, and all the loops' part of that error. */
    double error_share, work_share, loop_share;
    int outermost;    /* The subgraph that the program calls. */
    double host_work; /* What the host does around it, as far out as the nearest loop. */
} region_place;

typedef struct region_record {
    /* These are constant while a call is in the region. The last two go when it closes. */
    int number; /* No other region of the session has it. */
    int subgraph;
    hash nodes_key;
    int threads;
    bool takes_model_inputs;
    bool is_inner; /* Other nodes of its subgraph read its outputs. */
    region_size size;
    bool *decides_shapes; /* For each tensor. */
    graph *graph;
    compiled *standby;
    _Atomic int64_t entries;         /* It counts every call, and needs no lock. */
    state_finder state;              /* It needs no lock. */
    atomic_bool has_recalled_ranges; /* Likewise. */

    struct region_record *shadow; /* It is the same region in a candidate's session, or NULL. */

    struct region_record *next;
    int references;            /* It is 0 once the host has closed the region. */
    region_place place;        /* session/nesting.c sets it. */
    bool had_other_shapes;     /* So the shapes of its first call must recur too, to earn a plan. */
    bool has_run_out_of_turns; /* An event has said so. */
    uint32_t ranges_made;
    bool has_had_range;      /* So any further range must be paid for. */
    bool has_bundled_shapes; /* A bundle may have a plan for any shapes that recur. */
    uint64_t calls;
    slot_record *slots; /* The one that was called last comes first. */
    sightings *sightings;
    bool *seen_varying; /* For each tensor: calls with the same shapes have given it several. */
    _Atomic uint32_t seen_varying_count;
    loaded_plan *retired; /* These wait for a calling thread to free their cpu slices. */
    region_snapshot *final_snapshot;
} region_record;

/* Compiles the standby. The record is in no table yet. */
MUST_CHECK deputy_status region_record_create(backend *cpu, graph *g, int threads,
                                              region_record **out);
/* The record must have no slots left. */
void region_record_destroy(region_record *r);

/* Covers the inputs' shapes, and the values of those that decide other shapes. It needs no lock. */
hash region_record_shapes_key(const region_record *r, const deputy_buffer *inputs);
/* The same, but that it covers only the family of the shapes. */
hash region_record_family_key(const region_record *r, const deputy_buffer *inputs);

/* Adds to `seen_varying`. If that is news, every set of shapes gets a new key, and so a new plan.
 */
void region_record_note_varying(region_record *r, const atomic_bool *tensors);

/* Both give NULL when out of memory. The second takes the range over, and allows NULL for it. */
slot_record *region_record_add_slot(region_record *r, const options *o, hash shapes);
slot_record *region_record_add_range(region_record *r, const options *o, shape_range *shapes);
/* Frees the probes if they take much memory. The plan must have been found. */
void range_record_trim(range_record *range);
/* Frees every record in the list, as loaded_plans_destroy does. */
void slot_records_destroy(slot_record *list);

/* What the report says of the region now. It is NULL when out of memory. */
region_snapshot *region_record_snapshot(const region_record *r, const options *o, bool is_closing);

#endif
