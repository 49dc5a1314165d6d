#include "onnxruntime/precompiled.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool ort_is_precompiled(const deputy_graph *graph)
{
    return graph->node_count == 1 && graph->nodes->flags & DEPUTY_NODE_NO_FALLBACK;
}

void ort_stamp_context(const char *model_path, const char *file, char out[ORT_STAMP_SIZE])
{
    char path[PATH_MAX];
    struct stat found;
    int folder_length = (int)(strrchr(model_path, '/') - model_path);
    size_t length = (size_t)snprintf(path, sizeof path, "%.*s/%s", folder_length, model_path, file);
    out[0] = '\0';
    if (length < sizeof path && stat(path, &found) == 0)
        snprintf(out, ORT_STAMP_SIZE, "%lld %lld.%ld", (long long)found.st_size,
                 (long long)found.st_mtim.tv_sec, found.st_mtim.tv_nsec);
}

deputy_status ort_locate_context(const ort_engine *e, const deputy_graph *graph,
                                 OrtSessionOptions *options)
{
    const deputy_attribute *stamp =
        ort_is_precompiled(graph) ? e->core->attribute(graph->nodes, ORT_CONTEXT_STAMP) : NULL;
    if (!stamp)
        return DEPUTY_OK;
    const char *model_path = e->core->attribute(graph->nodes, ORT_MODEL_PATH)->values;
    const char *file = e->core->attribute(graph->nodes, ORT_CONTEXT)->values;
    char now[ORT_STAMP_SIZE];
    ort_stamp_context(model_path, file, now);
    if (!now[0])
        return e->core->fail(DEPUTY_NOT_FOUND, "its context \"%s\" is not beside %s", file,
                             model_path);
    if (strcmp(now, stamp->values) != 0)
        return e->core->fail(DEPUTY_FAILED,
                             "its context \"%s\" has changed since the model was loaded; load the "
                             "model again",
                             file);
    return ORT_CALL(e, AddSessionConfigEntry, options, ORT_MODEL_PATH_KEY, model_path);
}
