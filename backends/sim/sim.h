/* A simulated NPU. Its answers come from the cpu backend, and all else from a device profile. */
#ifndef DEPUTY_SIM_SIM_H
#define DEPUTY_SIM_SIM_H

#include <deputy/backend.h>
#include <private/macros.h>

/* Both need a `core` in scope. As macros, they let the analyser see which code comes back. */
#define FAIL(status, ...) (core->fail(status, __VA_ARGS__), (status))
#define FAIL_MEMORY() FAIL(DEPUTY_NO_MEMORY, "out of memory")

/* NULL for an input or output that the node does not have. */
static inline const deputy_tensor *input_of(const deputy_graph *g, const deputy_node *node,
                                            uint32_t i)
{
    bool present = i < node->input_count && node->inputs[i] != DEPUTY_NO_TENSOR;
    return present ? &g->tensors[node->inputs[i]] : NULL;
}

static inline const deputy_tensor *output_of(const deputy_graph *g, const deputy_node *node,
                                             uint32_t i)
{
    bool present = i < node->output_count && node->outputs[i] != DEPUTY_NO_TENSOR;
    return present ? &g->tensors[node->outputs[i]] : NULL;
}

/* FNV-1a, going on from `digest`. */
static inline uint64_t digest_of(uint64_t digest, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        digest = (digest ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return digest;
}

int64_t clock_now_ns(void);
void clock_sleep_ns(double ns);

#endif
