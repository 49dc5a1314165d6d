#include "preset.h"
#include "program/program.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_ARGUMENTS 16

typedef struct files {
    char model[PATH_MAX], folder[PATH_MAX];
} files;

static deputy_status run_tool(const compiler *c, const char *key, const files *f, program *out)
{
    const json_t *listed = json_object_get(c->about, key);
    const char *arguments[MAX_ARGUMENTS + 2] = {c->program};
    for (size_t i = 0; i < json_array_size(listed) && i < MAX_ARGUMENTS; i++) {
        const char *word = json_string_value(json_array_get(listed, i));
        if (word && strcmp(word, "{model}") == 0)
            word = f->model;
        else if (word && strcmp(word, "{folder}") == 0)
            word = f->folder;
        arguments[i + 1] = word;
    }
    TRY(program_start(core, &(program_settings){.arguments = arguments}, out));
    return program_finish(out, -1);
}

void compiler_open(compiler *c, const json_t *about)
{
    *c = (compiler){.about = about, .program = preset_text_at(about, "program")};
    program tool;
    if (about && run_tool(c, "version_arguments", &(files){0}, &tool) == DEPUTY_OK)
        snprintf(c->version, sizeof c->version, "%s", tool.tail[0] ? tool.tail : "unversioned");
}

bool compiler_has_made(const compiler *c, const deputy_node *node)
{
    return (node->flags & DEPUTY_NODE_CUSTOM) &&
           strcmp(node->op, preset_text_at(c->about, "op")) == 0;
}

static const deputy_tensor *find_unquantized(const deputy_graph *graph, const int32_t *list,
                                             uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const deputy_tensor *tensor = list[i] == DEPUTY_NO_TENSOR ? NULL : &graph->tensors[list[i]];
        if (tensor && !tensor->data && tensor->type != DEPUTY_INT8 && tensor->type != DEPUTY_UINT8)
            return tensor;
    }
    return NULL;
}

static deputy_verdict judge(const compiler *c, const deputy_graph *graph, const deputy_node *node)
{
    deputy_verdict verdict = {DEPUTY_SUPPORT_NO, "", ""};
    const deputy_tensor *odd = find_unquantized(graph, node->inputs, node->input_count);
    odd = odd ? odd : find_unquantized(graph, node->outputs, node->output_count);
    if (!c->version[0]) {
        snprintf(verdict.reason, sizeof verdict.reason, "%s cannot be run; %s", c->program,
                 preset_text_at(c->about, "fix"));
    } else if (!preset_list_holds(json_object_get(c->about, "ops"), node->op)) {
        snprintf(verdict.reason, sizeof verdict.reason, "the compiler has no such op");
    } else if (odd && json_is_true(json_object_get(c->about, "only_8_bit"))) {
        verdict = (deputy_verdict){DEPUTY_SUPPORT_PARTLY, "type", ""};
        snprintf(verdict.reason, sizeof verdict.reason, "only 8-bit tensors compile, not %s",
                 core->type_name(odd->type));
    } else {
        verdict.support = DEPUTY_SUPPORT_YES;
    }
    return verdict;
}

void compiler_judge(const compiler *c, const deputy_graph *graph, deputy_verdict *out)
{
    for (uint32_t n = 0; n < graph->node_count; n++)
        out[n] = compiler_has_made(c, &graph->nodes[n])
                     ? (deputy_verdict){.support = DEPUTY_SUPPORT_YES}
                     : judge(c, graph, &graph->nodes[n]);
}

/* The tool writes beside the model, under the model's name with other endings. */
static const char *beside(const files *f, const char *ending, char out[PATH_MAX])
{
    snprintf(out, PATH_MAX, "%.*s%s", (int)(strrchr(f->model, '.') - f->model), f->model, ending);
    return out;
}

deputy_status compiler_run(const compiler *c, const deputy_graph *graph, void **out_model,
                           size_t *out_bytes)
{
    void *source = NULL;
    size_t bytes = 0;
    files f;
    TRY(core->write_model(graph, &source, &bytes));
    deputy_status status = program_write_file(core, ".tflite", source, bytes, f.model, PATH_MAX);
    free(source);
    TRY(status);
    snprintf(f.folder, sizeof f.folder, "%.*s", (int)(strrchr(f.model, '/') - f.model), f.model);
    program tool;
    char path[PATH_MAX];
    status = run_tool(c, "arguments", &f, &tool);
    beside(&f, preset_text_at(c->about, "output"), path);
    if (status == DEPUTY_OK && program_read_file(core, path, out_model, out_bytes) != DEPUTY_OK)
        status = core->fail(DEPUTY_FAILED, "%s wrote no model: %s", tool.name, tool.tail);
    unlink(path);
    unlink(beside(&f, preset_text_at(c->about, "log"), path));
    unlink(f.model);
    return status;
}
