/* What one arithmetic of a processor takes, and how fast it is, gathered over the formats. */
#ifndef DEPUTY_PROBE_ARITHMETIC_H
#define DEPUTY_PROBE_ARITHMETIC_H

#include "probe/workloads.h"

#define MAX_PROFILED_OPS 256

typedef struct op_support {
    char op[48];
    bool accepted; /* One of its cases was accepted. */
} op_support;

typedef struct op_speed {
    char op[48];           /* "*" stands for every op that has no workload. */
    const char *parameter; /* As in its workload. */
    double tops;
} op_speed;

typedef struct arithmetic {
    /* The profile uses this name. It is NULL on the CPU, which has no modes. */
    const char *mode_name;
    deputy_precision precision;
    bool takes_floats, takes_integers;
    double tops; /* The best that any op has reached. */
    op_support support[MAX_PROFILED_OPS];
    op_speed speeds[MAX_PROFILED_OPS];
    size_t support_count, speed_count;
} arithmetic;

/* These add what the testbed shows. */
MUST_CHECK deputy_status arithmetic_ask_support(arithmetic *a, const testbed *on);
MUST_CHECK deputy_status arithmetic_time_ops(arithmetic *a, const testbed *on, const overheads *o);

#endif
