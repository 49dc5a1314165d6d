/* Those settings of the host's that no TfLiteContext shows. */
#ifndef DEPUTY_HOSTS_LITERT_SETTINGS_H
#define DEPUTY_HOSTS_LITERT_SETTINGS_H

#include <stdbool.h>

#define LITERT_REFUSAL_OF_SINGLE_NODES                                                             \
    "the host is set to run each node apart (preserve_all_tensors or "                             \
    "disable_delegate_node_fusion)"

typedef struct litert_host_settings {
    bool has_no_xnnpack;
    const char *refusal; /* Why every node must stay with the host, or NULL. It is static. */
} litert_host_settings;

/* Reads lines of "key = value", the form in which a CompiledModel holds its CPU options. */
litert_host_settings litert_read_host_settings(const char *text);

#endif
