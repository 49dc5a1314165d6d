/* The replies of a backend that is an executable. */
#include "../backends/executable/wire.h"

#undef TRY
#include "fuzz.h"

#include "backend/services.h"

const deputy_core *core = &core_services;

void fuzz_program_reply(fuzz_input in)
{
    json_t *reply = json_loads(in.text, 0, NULL);
    deputy_capabilities capabilities = {0};
    deputy_verdict verdicts[2] = {0};
    succeeds(wire_read_capabilities(reply, &capabilities));
    succeeds(wire_read_verdicts(reply, COUNT_OF(verdicts), verdicts));
    HOLDS(wire_read_cost(reply).ns >= 0);
    wire_read_error(reply);
    wire_read_log(reply);
    json_decref(reply);
}
