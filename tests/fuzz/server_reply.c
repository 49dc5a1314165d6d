/* An inference server's reply. No connection is made. */
#include "../backends/remote/protocol.h"

#undef TRY
#include "fuzz.h"

#include "backend/services.h"

#include <string.h>

/* The JSON, and after a newline the binary part. */
void fuzz_server_reply(fuzz_input in)
{
    float values[2];
    const deputy_tensor tensor = {
        .name = "y", .type = DEPUTY_FLOAT32, .shape = {2, {1, 2}}, .bytes = sizeof values};
    const deputy_graph graph = {
        .tensor_count = 1, .tensors = &tensor, .output_count = 1, .outputs = (int32_t[]){0}};
    deputy_call call = {.outputs = &(deputy_buffer){values, sizeof values, tensor.shape}};
    const char *end = strchr(in.text, '\n');
    http_body reply = {.data = in.text,
                       .bytes = in.bytes,
                       .json_bytes = end ? (size_t)(end + 1 - in.text) : in.bytes};
    protocol_offers_binary(&reply);
    succeeds(protocol_read(&core_services, &graph, &reply, &call));
}
