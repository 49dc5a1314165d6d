#include "model.h"

#include "os/file.h"

#include <stdio.h>
#include <string.h>

static deputy_status profile(command_line *call)
{
    const deputy_option changes[] = {{"backends", call->operands[0]}, {NULL, NULL}};
    const char *path = flag_text(call, "output");
    deputy_options *given = NULL;
    char *text = NULL;
    TRY(terminal_check_writable(path));
    TRY(arguments_options(call, changes, &given));
    deputy_status status = library_call(deputy_profile(given, &text));
    deputy_options_destroy(given);
    TRY(status);
    if (path)
        status = file_replace(path, text, strlen(text), 0666);
    else
        puts(text);
    deputy_free(text);
    return status;
}

const command profile_command = {
    .name = "profile",
    .operands = {"BACKEND"},
    .summary = "Measure a device, and write its profile for sim",
    .description = "Times generated models on a real backend and on the CPU, and asks which ops it "
                   "takes. With the profile, sim:FILE plans for this device on any machine. Run it "
                   "while the device is idle.",
    .flags = {{"output", "FILE", "Write the profile here, rather than to stdout"},
              {.name = "threads"}},
    .examples = {"neuron --output board.json", "openvino:NPU --threads 4"},
    .takes_options = true,
    .run = profile,
};
