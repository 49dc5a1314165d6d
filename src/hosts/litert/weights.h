/* The memory in which the host keeps a subgraph's constants. */
#ifndef DEPUTY_HOSTS_LITERT_WEIGHTS_H
#define DEPUTY_HOSTS_LITERT_WEIGHTS_H

#include "graph/graph.h"
#include "litert/tflite_abi.h"

#include <limits.h>

typedef struct weights_memory {
    bool is_from_file; /* A file on a disk holds every constant, just as the host has it. */
    bool is_writable;  /* The program may overwrite some constant, as set_tensor does. */
} weights_memory;

weights_memory weights_locate(const TfLiteContext *context);
/* The file that the host has mapped the model from, if there is one. */
bool weights_find_path(const TfLiteContext *context, char out[PATH_MAX]);

/* The host tells no delegate when a constant is overwritten, so a watch compares. */
typedef struct weights_watch weights_watch;

/* The graph must outlive the watch. */
MUST_CHECK deputy_status weights_watch_create(const deputy_graph *view, weights_watch **out);
void weights_watch_destroy(weights_watch *watch); /* NULL is allowed. */
/* Takes the constants' present values as those to compare with. */
void weights_watch_restart(weights_watch *watch);
/* Unless `is_thorough`, it compares only a sample of each large constant, which takes a few
 * microseconds in all. */
bool weights_have_changed(const weights_watch *watch, bool is_thorough);

#endif
