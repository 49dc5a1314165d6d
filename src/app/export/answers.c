#include "app/export/answers.h"

#include <stdlib.h>

deputy_status answers_find(version *engine, compiled *kernels, const model_ports *ports,
                           const sample *inputs, sample **out)
{
    deputy_buffer *outputs = calloc(ports->output_count + 1, sizeof *outputs);
    answer a;
    deputy_status status =
        outputs ? answer_open(&a, ports, inputs->buffers, outputs) : fail_memory();
    if (status == DEPUTY_OK)
        status = answer_close(&a, engine ? version_run_locally(engine, &a.call)
                                         : compiled_run(kernels, &a.call, NO_LIMIT, NULL));
    if (status == DEPUTY_OK && !(*out = sample_create(outputs, (uint32_t)ports->output_count)))
        status = fail_memory();
    for (size_t i = 0; outputs && i < ports->output_count; i++)
        free(outputs[i].data);
    free(outputs);
    return status;
}
