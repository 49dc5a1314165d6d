/* Asks QNN about a graph without compiling it. Its answers are only in its log. */
#ifndef DEPUTY_QNN_VALIDATION_H
#define DEPUTY_QNN_VALIDATION_H

#include "onnxruntime/provider.h"

typedef struct qnn_findings {
    bool judged;            /* QNN has judged a node, and so must have started. */
    char version[48];       /* Of the QNN libraries, or "". */
    char error[512];        /* The first that it logged or returned, or "". */
    char unknown_chip[256]; /* Its warning that it is carrying on without the chip, or "". */
} qnn_findings;

/* Gives one verdict for each node. A node that QNN was never shown is accepted: it was optimised
 * away, or else it will fail to compile. */
deputy_status qnn_validate(const ort_provider *p, const deputy_graph *graph,
                           deputy_verdict *out_verdicts, qnn_findings *out);

#endif
