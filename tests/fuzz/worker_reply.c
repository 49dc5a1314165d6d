/* What a worker, which runs vendors' code, can put in the memory that it shares. */
#include "fuzz.h"

#include "backend/protocol.h"

#include <string.h>

static void *fill(void *out, size_t size, fuzz_input in)
{
    memset(out, 0, size);
    return memcpy(out, in.data, in.bytes < size ? in.bytes : size);
}

static void read_ring(fuzz_input in)
{
    static ring r;
    fill(&r, sizeof r, in);
    unsigned position = 0;
    char line[64];
    for (size_t lines = 0; protocol_ring_read_line(&r, &position, in.bytes % 2, line, sizeof line);
         lines++)
        HOLDS(lines <= sizeof r.text && strlen(line) < sizeof line);
}

void fuzz_worker_reply(fuzz_input in)
{
    read_ring(in);
    deputy_capabilities c;
    if (succeeds(
            invocation_check(&(invocation){.op = INVOKE_OPEN, .result = fill(&c, sizeof c, in)})))
        HOLDS(c.mode_count <= DEPUTY_MAX_MODES && memchr(c.device, 0, sizeof c.device) &&
              c.launch_us >= 0);

    deputy_verdict v;
    invocation accept = {
        .op = INVOKE_ACCEPT, .result = fill(&v, sizeof v, in), .result_bytes = sizeof v};
    if (succeeds(invocation_check(&accept)))
        HOLDS(v.support <= DEPUTY_SUPPORT_YES && memchr(v.reason, 0, sizeof v.reason));

    deputy_cost cost;
    invocation estimate = {
        .op = INVOKE_ESTIMATE, .result = fill(&cost, sizeof cost, in), .result_bytes = sizeof cost};
    if (succeeds(invocation_check(&estimate)))
        HOLDS(cost.ns >= 0 && cost.power_mw >= 0 && cost.utilization <= 1);

    deputy_buffer output = {0};
    fill(&output.shape, sizeof output.shape, in);
    deputy_call call = {.outputs = &output};
    if (succeeds(
            invocation_check(&(invocation){.op = INVOKE_SHAPES, .call = &call, .output_count = 1})))
        HOLDS(output.shape.rank <= DEPUTY_MAX_RANK);
}
