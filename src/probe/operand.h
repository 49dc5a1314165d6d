/* The words of a model's text, and the tensors that they describe. */
#ifndef DEPUTY_PROBE_OPERAND_H
#define DEPUTY_PROBE_OPERAND_H

#include "probe/model_text.h"

#define MAX_LIST 16

typedef struct operand {
    char letter;
    deputy_shape shape;
    deputy_type type; /* DEPUTY_TYPE_OTHER unless it names one. */
    interval values, quantized;
    double listed[MAX_LIST];
    size_t listed_count;
    int axis;
    double factor;
} operand;

MUST_CHECK deputy_status operand_parse(const char *word, operand *out);
MUST_CHECK deputy_status attribute_parse(pool *p, const char *word, deputy_attribute *out);

typedef struct tensor_maker {
    const model_text *model;
    pool *pool;
    uint64_t random;
    /* A bias takes its scales from the node's latest activation and weights. */
    deputy_quantization activation, weights;
} tensor_maker;

MUST_CHECK deputy_status operand_make_tensor(tensor_maker *m, const operand *o, deputy_tensor *out);

#endif
