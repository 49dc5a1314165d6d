/* A region or a precompiled node as one of the host's nodes, and the host's calls of it. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_KERNEL_H
#define DEPUTY_HOSTS_ONNXRUNTIME_KERNEL_H

#include "hosts/onnxruntime/runs.h"
#include "session/direct.h"
#include "session/region.h"

typedef struct kernel kernel;

/* These add to the list, which takes `r` or `d` over even on failure. The engine and `active` must
 * outlive the list. `is_watched` is as in `imported`. */
MUST_CHECK deputy_status kernel_add(kernel **list, const ort_engine *e, runs *active, region *r,
                                    const bool *is_watched, int threads);
MUST_CHECK deputy_status kernel_add_direct(kernel **list, const ort_engine *e, direct *d);
/* Finds the kernel that the host has made `fused` for. The list keeps the kernel. */
MUST_CHECK deputy_status kernel_bind(kernel *list, const OrtNode *fused, OrtNodeComputeInfo **out);
void kernel_move_all(kernel **from, kernel **to);
void kernel_close_all(kernel **list);

#endif
