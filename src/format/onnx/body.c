#include "format/onnx/body.h"

#include <stdlib.h>

typedef struct renaming {
    pool *pool;
    const Onnx__NodeProto *owner;
} renaming;

/* A body's own names start with its node's, so that they hide no name around it. */
static void rename_one(const renaming *r, char **name)
{
    if (!*name || !(*name)[0])
        return;
    size_t input = (*name)[0] == CAPTURED_PREFIX ? strtoul(*name + 1, NULL, 10) : SIZE_MAX;
    *name = input < r->owner->n_input ? r->owner->input[input]
                                      : pool_format(r->pool, "%s_%s", r->owner->name, *name);
}

static void rename_values(const renaming *r, Onnx__ValueInfoProto **values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rename_one(r, &values[i]->name);
}

static void rename_graph(const renaming *r, Onnx__GraphProto *g)
{
    rename_values(r, g->input, g->n_input);
    rename_values(r, g->output, g->n_output);
    rename_values(r, g->value_info, g->n_value_info);
    for (size_t i = 0; i < g->n_initializer; i++)
        rename_one(r, &g->initializer[i]->name);
    for (size_t n = 0; n < g->n_node; n++) {
        Onnx__NodeProto *node = g->node[n];
        rename_one(r, &node->name);
        for (size_t i = 0; i < node->n_input; i++)
            rename_one(r, &node->input[i]);
        for (size_t i = 0; i < node->n_output; i++)
            rename_one(r, &node->output[i]);
        for (size_t i = 0; i < node->n_attribute; i++)
            if (node->attribute[i]->g)
                rename_graph(r, node->attribute[i]->g);
    }
}

void onnx_body_rename(pool *p, const Onnx__NodeProto *owner, Onnx__GraphProto *body)
{
    rename_graph(&(renaming){p, owner}, body);
}
