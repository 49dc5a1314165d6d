/* A provider that compiles several parts of a model makes an EPContext node of each. One *main*
 * node holds the context for them all, and the others are its *followers*. */
#include "hosts/onnxruntime/precompiled.h"

#include "journal/log.h"
#include "onnxruntime/precompiled.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define PARTITION "partition_name"

static bool is_follower(const deputy_node *node)
{
    return node_int(node, "main_context", 1) == 0;
}

/* The nearest main node of the same provider before the follower, or else the first after it. */
static int32_t find_main(const imported *model, int32_t follower)
{
    const deputy_node *nodes = model->graph->nodes;
    const char *source = node_text(&nodes[follower], "source", "");
    int32_t found = NO_NODE;
    for (int32_t n = 0; n < (int32_t)model->graph->view.node_count; n++)
        if ((n < follower || found == NO_NODE) && model->is_precompiled[n] &&
            node_attribute(&nodes[n], ORT_CONTEXT) && !is_follower(&nodes[n]) &&
            strcmp(node_text(&nodes[n], "source", ""), source) == 0)
            found = n;
    return found;
}

/* Where the provider would look in the application's own session. A worker has another working
 * directory, so the path is made absolute. */
static deputy_status find_model_path(const import_source *from, pool *p, const char **out)
{
    const ort_engine *e = from->engine;
    char entry[PATH_MAX] = "", here[PATH_MAX] = "";
    int has_entry = 0;
    TRY(ORT_CALL(e, HasSessionConfigEntry, from->settings->options, ORT_MODEL_PATH_KEY,
                 &has_entry));
    if (has_entry)
        TRY(ORT_CALL(e, GetSessionConfigEntry, from->settings->options, ORT_MODEL_PATH_KEY, entry,
                     &(size_t){sizeof entry}));
    const char *path = entry;
    if (!entry[0])
        TRY(ORT_CALL(e, Graph_GetModelPath, from->graph, &path));
    path = path && path[0] ? path : "model.onnx";
    if (path[0] != '/' && !getcwd(here, sizeof here))
        return fail_errno("cannot find the working directory");
    *out = pool_format(p, "%s%s%s", here, here[0] ? "/" : "", path);
    return *out ? DEPUTY_OK : fail_memory();
}

static deputy_attribute text_attribute(const char *name, const char *text)
{
    return (deputy_attribute){name, DEPUTY_ATTRIBUTE_TEXT, strlen(text), text};
}

/* Gives the node all that a session of its own needs. `holder` is its main node, or itself. */
static deputy_status stand_alone(const import_source *from, pool *p, deputy_node *node,
                                 const deputy_node *holder)
{
    deputy_attribute *all = POOL_NEW(p, deputy_attribute, holder->attribute_count + 3);
    if (!all)
        return fail_memory();
    uint32_t count = 0;
    for (uint32_t i = 0; i < holder->attribute_count; i++)
        if (strcmp(holder->attributes[i].name, PARTITION) != 0)
            all[count++] = holder->attributes[i];
    if (node_attribute(node, PARTITION))
        all[count++] = *node_attribute(node, PARTITION);
    const char *file = node_text(holder, ORT_CONTEXT, NULL), *path = NULL;
    if (file && node_int(holder, "embed_mode", 1) == 0) {
        char *stamp = POOL_NEW(p, char, ORT_STAMP_SIZE);
        TRY(stamp ? find_model_path(from, p, &path) : fail_memory());
        ort_stamp_context(path, file, stamp);
        all[count++] = text_attribute(ORT_MODEL_PATH, path);
        all[count++] = text_attribute(ORT_CONTEXT_STAMP, stamp);
    }
    node->attributes = all;
    node->attribute_count = count;
    return DEPUTY_OK;
}

static deputy_status check_tensors(const graph *g, const deputy_node *node)
{
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        int32_t t = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (t == DEPUTY_NO_TENSOR)
            return fail(DEPUTY_UNSUPPORTED, "it is precompiled, and leaves out one of its tensors");
        if (shape_is_open(&g->tensors[t].shape))
            return fail(DEPUTY_UNSUPPORTED,
                        "it is precompiled, and the model gives \"%s\" no fixed shape",
                        g->tensors[t].name);
    }
    return DEPUTY_OK;
}

/* A node that no backend takes is no failure, since another provider may. */
static deputy_status claim_node(const import_source *from, graph *g, claim *c, int32_t n,
                                int32_t holder, direct **out)
{
    deputy_node *node = &g->nodes[n];
    if (check_tensors(g, node) != DEPUTY_OK) {
        claim_refuse(c, n, status_message());
        log_line(DEPUTY_LOG_WARNING, "%s stays with the host: %s", node->op, status_message());
        return DEPUTY_OK;
    }
    TRY(stand_alone(from, &g->pool, node, &g->nodes[holder]));
    return claim_direct(c, n, out) == DEPUTY_NO_MEMORY ? DEPUTY_NO_MEMORY : DEPUTY_OK;
}

deputy_status precompiled_claim(const import_source *from, const imported *model, claim *c,
                                direct **out)
{
    graph *g = model->graph;
    int32_t count = (int32_t)g->view.node_count;
    int32_t *holders = POOL_NEW(&g->pool, int32_t, g->view.node_count);
    bool *is_needed = POOL_NEW(&g->pool, bool, g->view.node_count);
    if (!holders || !is_needed)
        return fail_memory();
    for (int32_t n = 0; n < count; n++)
        holders[n] = !model->is_precompiled[n]   ? NO_NODE
                     : is_follower(&g->nodes[n]) ? find_main(model, n)
                                                 : n;
    /* Followers go first: one that stays with the host needs its main node to stay too. */
    for (int32_t n = 0; n < count; n++) {
        if (holders[n] == NO_NODE || holders[n] == n)
            continue;
        TRY(claim_node(from, g, c, n, holders[n], &out[n]));
        is_needed[holders[n]] |= !out[n];
    }
    for (int32_t n = 0; n < count; n++)
        if (is_needed[n])
            claim_refuse(c, n, "it holds the context of a node that stays with the host");
        else if (holders[n] == n)
            TRY(claim_node(from, g, c, n, n, &out[n]));
    return DEPUTY_OK;
}
