/* The models that a profile's figures are measured with. Each has its text for TFLite and ONNX. */
#ifndef DEPUTY_PROBE_WORKLOADS_H
#define DEPUTY_PROBE_WORKLOADS_H

#include "probe/subject.h"

typedef struct workload {
    const char *texts[2];  /* There is one for each deputy_format. */
    const char *parameter; /* If set, it stands only for nodes on which this is 1. */
} workload;

/* The first stands for every op that has no workload. The list ends with one that has no text. */
extern const workload op_workloads[];

typedef struct overheads {
    double launch_ns, node_ns, transfer_ns_per_kb, bandwidth_gb_s;
} overheads;

/* One arithmetic on one backend. */
typedef struct testbed {
    const subject *subject;
    bool on_cpu;
    uint32_t mode;
    deputy_type type;
} testbed;

/* These give DEPUTY_UNSUPPORTED if the backend refuses what they need. */
MUST_CHECK deputy_status workload_overheads(const testbed *on, overheads *out);
/* Tera-operations a second, net of the overheads. */
MUST_CHECK deputy_status workload_tops(const testbed *on, const workload *w, const overheads *known,
                                       double *out);

#endif
