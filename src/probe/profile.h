/* The measured figures of a real backend, from which a device profile is written. */
#ifndef DEPUTY_PROBE_PROFILE_H
#define DEPUTY_PROBE_PROFILE_H

#include "probe/arithmetic.h"

#define PRECISIONS (DEPUTY_PRECISION_INT8 + 1)

typedef struct processor {
    overheads overheads;
    bool has_overheads;
    arithmetic arithmetics[PRECISIONS];
} processor;

typedef struct device_profile {
    processor device, cpu;
    deputy_capabilities about; /* It has the formats and types of every instance. */
    int threads;
} device_profile;

/* Measures the one backend that the options name, and cpu. The caller frees the result. */
MUST_CHECK deputy_status profile_measure(const options *o, device_profile **out);

#endif
