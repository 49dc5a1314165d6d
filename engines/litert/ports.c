/* A model's ports: its inputs, and then its outputs. */
#include "litert/engine.h"

#include <stdlib.h>

deputy_status litert_create_ports(litert_model *model, size_t inputs, size_t outputs)
{
    model->ports = calloc(inputs + outputs + 1, sizeof *model->ports);
    if (!model->ports)
        return litert_fail_memory(model->library);
    model->input_count = (uint32_t)inputs;
    model->output_count = (uint32_t)outputs;
    return DEPUTY_OK;
}

uint32_t litert_input_count(const litert_model *model)
{
    return model->input_count;
}

uint32_t litert_output_count(const litert_model *model)
{
    return model->probe.results ? model->probe.result_count : model->output_count;
}

int litert_port_index(const litert_model *model, uint32_t port)
{
    return model->ports[port];
}

TfLiteTensor *litert_port(const litert_model *model, uint32_t port)
{
    return &model->probe.context->tensors[model->ports[port]];
}

const TfLiteTensor *litert_input(const litert_model *model, uint32_t input)
{
    return litert_port(model, input);
}

const TfLiteTensor *litert_output(const litert_model *model, uint32_t output)
{
    return model->probe.results ? &model->probe.context->tensors[model->probe.results[output]]
                                : litert_port(model, model->input_count + output);
}
