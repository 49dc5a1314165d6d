/* A preset: what one vendor's delegate or provider is called and how it is set up, as read from a
 * manifest. docs/writing-a-backend.md has the fields. */
#ifndef DEPUTY_PRESET_PRESET_H
#define DEPUTY_PRESET_PRESET_H

#include <deputy/backend.h>
#include <private/macros.h>

#include <jansson.h>

extern const deputy_core *core;

/* A vendor's tool that turns a model into one that its delegate takes. */
typedef struct compiler {
    const json_t *about; /* The manifest's "compiler", or NULL. */
    const char *program;
    char version[64]; /* Empty if the tool is missing. */
} compiler;

/* A missing tool is no failure, since models that were compiled beforehand still run. */
void compiler_open(compiler *c, const json_t *about);
/* Whether the node is one that the tool has made. */
bool compiler_has_made(const compiler *c, const deputy_node *node);
/* Judges the nodes that it has not made, by the rules that the manifest gives. */
void compiler_judge(const compiler *c, const deputy_graph *graph, deputy_verdict *out);
/* The caller frees the model. */
deputy_status compiler_run(const compiler *c, const deputy_graph *graph, void **out_model,
                           size_t *out_bytes);

const char *preset_text_at(const json_t *object, const char *key); /* "" if it has none. */
bool preset_list_holds(const json_t *list, const char *word);

#endif
