#include "hosts/litert/delegate.h"

#include "backend/services.h"
#include "base/text.h"
#include "hosts/litert/calls.h"
#include "hosts/litert/flow.h"
#include "hosts/litert/import.h"
#include "hosts/litert/inference.h"
#include "hosts/litert/pure_forms.h"
#include "hosts/litert/settings.h"
#include "hosts/litert/sparse.h"
#include "hosts/litert/split.h"
#include "hosts/litert/weights.h"
#include "litert/litert.h"
#include "os/paths.h"

#include <deputy/deputy.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* A subgraph that the host has shown. After a resize LiteRT 2.14 shows it again, with new shapes
 * for its inputs and stale ones for the rest, and fails if the claim shrinks. So every claim uses
 * the shapes from the first time. */
typedef struct subgraph {
    struct subgraph *next;
    int number;
    int first_number; /* That of its model's main subgraph: a delegate may be given another model.
                       */
    const TfLiteContext *context;
    hash identity; /* A context's address may come back for another model. */
    size_t shape_count;
    deputy_shape shapes[];
} subgraph;

typedef struct delegate {
    TfLiteDelegate host;
    session *session;
    calls *calls;
    delegate_model model;
    const char *refusal; /* A setting for which the host must keep every node, or NULL. */
    subgraph *subgraphs; /* The latest comes first. */
    bool saw_loop;
    split *replacing; /* Set while the host is replacing nodes, so that `init` finds its kernel. */
    deputy_status failure;
    char message[MESSAGE_SIZE];
} delegate;

static TfLiteStatus tell_host(delegate *d, TfLiteContext *context, deputy_status status)
{
    if (status == DEPUTY_OK)
        return TFLITE_OK;
    d->failure = status;
    text_format(d->message, sizeof d->message, "%s", status_message());
    context->ReportError(context, "Deputy: %s\n", d->message);
    return TFLITE_ERROR;
}

/* ---- The host's kernel ---------------------------------------------------------------------- */

static void *init_node(TfLiteContext *context, const char *buffer, size_t length)
{
    (void)context, (void)length;
    const TfLiteDelegateParams *params = (const TfLiteDelegateParams *)buffer;
    const delegate *d = params->delegate->data;
    return split_take(d->replacing, params->nodes_to_replace);
}

static void free_node(TfLiteContext *context, void *k)
{
    (void)context;
    kernel_destroy(k);
}

static TfLiteStatus prepare_node(TfLiteContext *context, TfLiteNode *node)
{
    kernel *k = node->user_data;
    return tell_host(node->delegate->data, context,
                     k ? kernel_prepare(k, context, node) : DEPUTY_OK);
}

static TfLiteStatus invoke_node(TfLiteContext *context, TfLiteNode *node)
{
    kernel *k = node->user_data;
    delegate *d = node->delegate->data;
    if (!k)
        return TFLITE_OK;
    TfLiteStatus result =
        tell_host(d, context, kernel_invoke(k, context, calls_enter(d->calls, context, node)));
    calls_leave(d->calls, result);
    return result;
}

/* A CompiledModel takes any delegate but XNNPACK for a device with buffers of its own. It would
 * warn of each input and output that it finds none for. */
static TfLiteRegistration registration_for(TfLiteContext *context)
{
    bool is_compiled_model = context->GetExternalContext(context, TFLITE_LITERT_BUFFERS) != NULL;
    return (TfLiteRegistration){
        .init = init_node,
        .free = free_node,
        .prepare = prepare_node,
        .invoke = invoke_node,
        .builtin_code = TFLITE_DELEGATE_CODE,
        .custom_name = is_compiled_model ? "TfLiteXNNPackDelegate" : "Deputy",
        .version = 1,
    };
}

/* ---- Claiming ------------------------------------------------------------------------------- */

static hash identify(const graph *g)
{
    hash h = HASH_START;
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        const deputy_node *node = &g->nodes[n];
        h = hash_text(h, node->op);
        h = hash_bytes(h, node->inputs, node->input_count * sizeof *node->inputs);
        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] != DEPUTY_NO_TENSOR)
                h = hash_bytes(h, &g->tensors[node->inputs[i]].data, sizeof(void *));
    }
    return h;
}

/* The host shows its subgraphs in order, the main one first, but may pass over some. */
static deputy_status find_subgraph(delegate *d, TfLiteContext *context, graph *g, subgraph **out)
{
    hash identity = identify(g);
    subgraph *seen = d->subgraphs;
    while (seen && !(seen->context == context && hash_equal(seen->identity, identity)))
        seen = seen->next;
    if (seen) {
        *out = seen;
        return import_reshape(g, seen->shapes, seen->shape_count);
    }
    seen = malloc(sizeof *seen + g->view.tensor_count * sizeof *seen->shapes);
    if (!seen)
        return fail_memory();
    int next = d->subgraphs ? d->subgraphs->number + 1 : 0, index = litert_subgraph_index(context);
    int first = d->subgraphs && index != 0 ? d->subgraphs->first_number : next;
    int number = first + index > next ? first + index : next;
    *seen = (subgraph){d->subgraphs, number, first, context, identity, g->view.tensor_count};
    for (uint32_t t = 0; t < g->view.tensor_count; t++)
        seen->shapes[t] = g->tensors[t].shape;
    *out = d->subgraphs = seen;
    return DEPUTY_OK;
}

/* The host's library, if that is a libLiteRt.so. It holds one lock while it compiles any model, as
 * it is doing now, so no standby could be compiled in it. */
static const void *locked_library(const TfLiteContext *context)
{
    Dl_info where;
    void *handle = dladdr((void *)context->GetExecutionPlan, &where)
                       ? dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                       : NULL;
    if (!handle)
        return NULL;
    const void *locked = dlsym(handle, "LiteRtCreateCompiledModel") ? handle : NULL;
    dlclose(handle);
    return locked;
}

static const char *backend_option(session *s, const char *key)
{
    const options *o = session_options(s);
    for (uint32_t i = 0; i < o->backend_option_count; i++)
        if (strcmp(o->backend_options[i].key, key) == 0)
            return o->backend_options[i].value;
    return NULL;
}

static bool has_loop(const graph *g)
{
    for (uint32_t n = 0; n < g->view.node_count; n++)
        if (strcmp(g->nodes[n].op, "WHILE") == 0)
            return true;
    return false;
}

static weights_memory locate_weights(const delegate *d, const TfLiteContext *context)
{
    if (d->model == DELEGATE_PROGRAMS_MODEL)
        return weights_locate(context);
    return (weights_memory){.is_from_file = d->model == DELEGATE_COPY_OF_FILE};
}

static bool has_open_signature(const TfLiteContext *context, const graph *g)
{
    for (uint32_t i = 0; i < g->view.input_count; i++) {
        const TfLiteIntArray *dims =
            context->tensors[g->tensors[g->inputs[i]].index].dims_signature;
        for (int d = 0; dims && d < dims->size; d++)
            if (dims->data[d] < 0)
                return true;
    }
    return false;
}

static deputy_status open_claim(delegate *d, TfLiteContext *context, const graph *as_written,
                                imported *in, const subgraph *seen, split_settings *out_settings,
                                claim **out)
{
    for (uint32_t n = 0; d->refusal && n < in->graph->view.node_count; n++)
        in->refusals[n] = d->refusal;
    weights_memory memory = locate_weights(d, context);
    claim_offer offer = {
        .subgraph = seen->number,
        .graph = in->graph,
        .as_written = as_written,
        .refusals = in->refusals,
        .threads = kernel_host_threads(context),
        .inputs_may_grow = has_open_signature(context, in->graph),
        .weights_are_from_file = memory.is_from_file,
    };
    d->saw_loop |= has_loop(in->graph);
    *out_settings = (split_settings){.may_loop = d->saw_loop && seen->number > 0,
                                     .weights_may_change = memory.is_writable};
    TRY(claim_open(d->session, &offer, out));
    TRY(flow_declare_bodies(context, in->graph, seen->first_number, *out));
    /* The claim has taken the model's fingerprint, which must be that of the host's own bytes. */
    return sparse_expand(context, in->graph, in->refusals);
}

static deputy_status claim_subgraph(delegate *d, TfLiteContext *context, const imported *written,
                                    const subgraph *seen, split *out)
{
    imported in = {0};
    TRY(pure_forms_give(context, session_options(d->session), written, &in));
    claim *c = NULL;
    split_settings settings = {0};
    deputy_status status = open_claim(d, context, written->graph, &in, seen, &settings, &c);
    if (status == DEPUTY_OK)
        status = split_claim(context, &in, settings, c, out);
    for (int32_t n = 0; c && status != DEPUTY_OK && n < (int32_t)in.graph->view.node_count; n++)
        if (claim_wants(c, n))
            claim_refuse(c, n, status_message());
    claim_close(c);
    graph_release(in.graph);
    return status;
}

/* A standby may fail only because the file declares a wrong shape for one of its region's inputs.
 * If so, the subgraph's shapes are corrected, and `out_try_again` is set. Release 0.1 left such a
 * node to the host, and its bundles have no plan for a region with that node. */
static deputy_status try_split(delegate *d, TfLiteContext *context, bool *out_try_again, split *out)
{
    imported in = {0};
    subgraph *seen = NULL;
    TRY(import_subgraph(context, backend_option(d->session, "cpu.custom_ops") != NULL, &in));
    const subgraph *latest = d->subgraphs;
    deputy_status status = find_subgraph(d, context, in.graph, &seen);
    bool is_new = d->subgraphs != latest;
    if (status == DEPUTY_OK)
        status = claim_subgraph(d, context, &in, seen, out);
    if (status == DEPUTY_OK && is_new && out->standby_refused &&
        !claim_has_released_bundle(d->session)) {
        status = inference_correct_shapes(context, in.graph, seen->shapes, out_try_again);
        if (status != DEPUTY_OK || *out_try_again)
            split_free(out);
    }
    graph_release(in.graph);
    return status;
}

static deputy_status make_split(delegate *d, TfLiteContext *context, split *out)
{
    char path[PATH_MAX];
    if (!d->subgraphs && d->model == DELEGATE_PROGRAMS_MODEL && weights_find_path(context, path))
        TRY(session_name_after(d->session, path));
    bool try_again = false;
    TRY(try_split(d, context, &try_again, out));
    return try_again ? try_split(d, context, &try_again, out) : DEPUTY_OK;
}

static TfLiteStatus prepare_subgraph(TfLiteContext *context, TfLiteDelegate *host)
{
    delegate *d = host->data;
    split s = {0};
    paths_avoid_library(locked_library(context), (const void *)context->GetExecutionPlan);
    deputy_status status = make_split(d, context, &s);
    paths_avoid_library(NULL, NULL);
    if (status != DEPUTY_OK && (session_options(d->session)->strict || status == DEPUTY_INVALID))
        return tell_host(d, context, status);
    TfLiteStatus result = TFLITE_OK;
    if (status == DEPUTY_OK) {
        d->replacing = &s;
        TfLiteRegistration named = registration_for(context);
        result = split_replace(&s, context, &named, host);
        d->replacing = NULL;
        split_free(&s);
    } else {
        journal_event(session_journal(d->session), DEPUTY_LOG_WARNING, "not_claimed", NULL,
                      "a whole subgraph stays with the host: %s", status_message());
    }
    if (result != TFLITE_OK || d->refusal || claim_has_stepped_aside(d->session))
        return result;
    return tell_host(d, context, calls_watch(d->calls, context, host));
}

/* ---- The delegate's life -------------------------------------------------------------------- */

deputy_status delegate_create(session *s, delegate_model model, TfLiteDelegate **out)
{
    *out = NULL;
    /* Left to the standby, a wrong value would only keep the model with the host. */
    const char *kernels = backend_option(s, "cpu.kernels");
    if (kernels)
        TRY(litert_read_kernels(&core_services, kernels, &(bool){false}));
    delegate *d = calloc(1, sizeof *d);
    if (!d || calls_create(s, &d->calls) != DEPUTY_OK) {
        free(d);
        return fail_memory();
    }
    d->host = (TfLiteDelegate){
        .data = d, .Prepare = prepare_subgraph, .flags = TFLITE_ALLOW_DYNAMIC_TENSORS};
    d->session = session_retain_for_host(s);
    d->model = model;
    *out = &d->host;
    return DEPUTY_OK;
}

void delegate_destroy(TfLiteDelegate *host)
{
    if (!host)
        return;
    delegate *d = host->data;
    while (d->subgraphs) {
        subgraph *next = d->subgraphs->next;
        free(d->subgraphs);
        d->subgraphs = next;
    }
    calls_destroy(d->calls);
    session_release_for_host(d->session);
    free(d);
}

deputy_status delegate_take_failure(TfLiteDelegate *host)
{
    delegate *d = host->data;
    deputy_status failure = d->failure;
    d->failure = DEPUTY_OK;
    return failure == DEPUTY_OK ? DEPUTY_OK : fail(failure, "%s", d->message);
}

deputy_status deputy_delegate_follow_host(TfLiteDelegate *host, const char *settings)
{
    delegate *d = host->data;
    litert_host_settings read = litert_read_host_settings(settings);
    d->refusal = read.refusal;
    if (!read.has_no_xnnpack || backend_option(d->session, "cpu.kernels"))
        return DEPUTY_OK;
    return session_add_option(d->session, "cpu.kernels", "builtin");
}

int deputy_delegate_session(void *host)
{
    const TfLiteDelegate *given = host;
    if (!given || given->Prepare != prepare_subgraph)
        return 0;
    return session_number(((const delegate *)given->data)->session);
}
