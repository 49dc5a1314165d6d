/* What the files that implement deputy_model share. */
#ifndef DEPUTY_APP_MODEL_H
#define DEPUTY_APP_MODEL_H

#include "app/arguments.h"
#include "app/version.h"
#include "backend/queue.h"

#include <pthread.h>

#define REQUIRE_MODEL(model)                                                                       \
    do {                                                                                           \
        REQUIRE(model);                                                                            \
        if (model_is_inherited(model))                                                             \
            return fail(DEPUTY_INVALID, "the model was opened before a fork: open it again");      \
    } while (0)

typedef struct pipeline pipeline;

struct deputy_model {
    unsigned fork_count;
    deputy_format format;
    pool pool;
    deputy_model *next; /* In the budget's list, under its lock. */

    pthread_mutex_t shape_lock; /* Held over a change of shape, and taken before `lock`. */
    pthread_mutex_t lock;       /* Guards the rest. Never held over a call of the host. */
    model_ports ports;          /* Only their `shape` and `bytes` change. */
    int priority;
    int64_t allowed_ns; /* For each call; 0 for no deadline. */
    int calls;          /* Under way. */
    int64_t last_call;  /* When the latest ended. */
    pipeline *pipeline; /* Made for the first request. */

    version *serving;
    version *previous; /* Kept while `serving` is on trial. */
    int serving_number, previous_number, last_number;
    int trial_calls; /* How many more `serving` must answer. */
    bool updating;
};

/* A call that has been checked. */
typedef struct job {
    deputy_buffer *inputs; /* The job's own copy of the array. */
    deputy_buffer *outputs;
    urgency urgency;
    int version_number; /* Of whichever answered. */
} job;

/* model.c */
bool model_is_inherited(const deputy_model *m);
version *model_retain_serving(deputy_model *m);
void model_release(deputy_model *m, version *v); /* NULL is allowed. */

/* run.c */
MUST_CHECK deputy_status job_open(deputy_model *m, const deputy_buffer *inputs, size_t input_count,
                                  deputy_buffer *outputs, size_t output_count, job *out);
MUST_CHECK deputy_status job_run(deputy_model *m, job *j);
void job_close(job *j);

/* update.c */
/* Counts a call that `v` has answered, and ends its trial after enough of them. */
void update_note_success(deputy_model *m, version *v);
/* `previous` has answered a call that `failed` could not. */
void update_roll_back(deputy_model *m, version *failed, version *previous, const char *why);

/* pipeline.c. Gives DEPUTY_CANCELLED if a request had not started. NULL is allowed. */
deputy_status pipeline_close(pipeline *p);

/* budget.c */
MUST_CHECK deputy_status budget_add(deputy_model *m);
void budget_remove(deputy_model *m);

#endif
