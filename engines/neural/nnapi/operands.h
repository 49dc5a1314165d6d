/* A model of the API: its operands and operations. */
#ifndef DEPUTY_NEURAL_NNAPI_OPERANDS_H
#define DEPUTY_NEURAL_NNAPI_OPERANDS_H

#include "neural/nnapi/neural.h"

#define NNAPI_MAX_RANK 4

deputy_status operands_scalar(nn_builder *b, enum nn_operand_code code, double value,
                              uint32_t *out);
deputy_status operands_operation(nn_builder *b, int32_t code, uint32_t input_count,
                                 const uint32_t *inputs, uint32_t output_count,
                                 const uint32_t *outputs);

/* The rest are for nn_family. */
deputy_status operands_create_model(nn_builder *b);
void operands_free_model(nn_builder *b);
deputy_status operands_tensor(nn_builder *b, const deputy_tensor *tensor, uint32_t *out);
deputy_status operands_finish(nn_builder *b, int mode, const uint32_t *inputs, uint32_t input_count,
                              const uint32_t *outputs, uint32_t output_count);
deputy_status operands_ask_devices(nn_builder *b, int mode, bool *out);

#endif
