/* What Deputy knows of ONNX's ops, in the standard domains and in ONNX Runtime's own. */
#ifndef DEPUTY_FORMAT_ONNX_OPS_H
#define DEPUTY_FORMAT_ONNX_OPS_H

#include "format/op_table.h"

#define ONNX_CONTRIBUTED_DOMAIN "com.microsoft"
#define ONNX_DOMAIN_COUNT 3

typedef struct onnx_op {
    const char *name; /* One that ends in '*' is a prefix. */
    op_meaning meaning;
    /* Bit i: input i is the scale of the first input, or of the output. A zero point follows it. */
    uint32_t input_scale, output_scale;
    const char *refusal;   /* Why the op must stay with the host, or NULL. */
    bool appends_to_cache; /* It does so as format/onnx/kv_cache.h describes. */
    bool mixes_channels;   /* It mixes along its last axis alone, although it has no kind. */
    bool is_sized_by_data; /* As NODE_SIZED_BY_DATA. */
} onnx_op;

/* The domains whose kernels ONNX Runtime has without an application's help. */
extern const char *const onnx_domains[ONNX_DOMAIN_COUNT];
extern const char onnx_precompiled[]; /* The refusal of a node that a vendor's compiler has made. */

bool onnx_knows_domain(const char *domain);
/* Gives NULL for an op that is not in the table. */
const onnx_op *onnx_find_op(const deputy_node *node);

#endif
