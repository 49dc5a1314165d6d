/* A region as a plain session on the host's own values, for the rare call that neither a plan nor
 * the standby can answer: one with a rank above DEPUTY_MAX_RANK, or with a weight that the
 * application has changed. */
#ifndef DEPUTY_HOSTS_ONNXRUNTIME_BYPASS_H
#define DEPUTY_HOSTS_ONNXRUNTIME_BYPASS_H

#include "base/status.h"
#include "onnxruntime/engine.h"

typedef struct bypass bypass;

/* `inputs` are the region's, and then any of its constants. The region must outlive the result. */
MUST_CHECK deputy_status bypass_create(const ort_engine *e, const deputy_graph *region,
                                       const int32_t *inputs, uint32_t input_count, int threads,
                                       bypass **out);
void bypass_destroy(bypass *b); /* NULL is allowed. */

/* `slots` has the fused node's number for each of those inputs, and then for each output. From any
 * number of threads. */
MUST_CHECK deputy_status bypass_run(const bypass *b, OrtKernelContext *context, const size_t *slots,
                                    const OrtRunOptions *run_options);

#endif
