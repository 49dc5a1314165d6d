/* What a backend can do wrong to a plan. */
#ifndef DEPUTY_RUN_FAULT_H
#define DEPUTY_RUN_FAULT_H

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_FAILED,   /* The backend gave no answer. */
    FAULT_WRONG,    /* The backend gave a wrong answer. */
    FAULT_DOUBTFUL, /* The pooled error is over a budget that was set on other inputs. */
    FAULT_SLOW,
} fault_kind;

#endif
