#include "hosts/litert/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* XNNPACK's flags for quantised ops, which are on unless the program gives flags of its own. */
#define DEFAULT_FLAGS 0x03U
/* These flags save memory, or turn on what the standby's XNNPACK does in any case. */
#define NEUTRAL_FLAGS 0xf8U

static const char *refusal_of(const char *key, const char *value)
{
    if (strcmp(key, "kernel_mode") == 0 && strcmp(value, "reference") == 0)
        return "the host is set to use its reference kernels";
    if (strcmp(key, "flags") == 0 && (strtoul(value, NULL, 0) & ~NEUTRAL_FLAGS) != DEFAULT_FLAGS)
        return "the host has XNNPACK flags that change its arithmetic";
    if (strcmp(key, "enable_ynnpack") == 0 && strcmp(value, "true") == 0)
        return "the host is set to use YNNPACK";
    if (strcmp(key, "preserve_all_tensors") == 0 && strcmp(value, "true") == 0)
        return LITERT_REFUSAL_OF_SINGLE_NODES;
    return NULL;
}

litert_host_settings litert_read_host_settings(const char *text)
{
    litert_host_settings settings = {0};
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        char key[64], value[32];
        if (sscanf(line, " %63[a-z_]%*[ =\"]%31[^ \"\n]", key, value) == 2) {
            settings.has_no_xnnpack |=
                strcmp(key, "kernel_mode") == 0 && strcmp(value, "builtin") == 0;
            if (!settings.refusal)
                settings.refusal = refusal_of(key, value);
        }
        line += strcspn(line, "\n");
    }
    return settings;
}
