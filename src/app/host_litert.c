/* LiteRT as the host. It is not re-entrant, so each instance is a compiled model of its own, and
 * their delegates share one session's regions. */
#include "app/ports.h"

#include "backend/services.h"
#include "files/model_file.h"
#include "hosts/litert/delegate.h"
#include "litert/litert.h"
#include "os/shared_memory.h"
#include "os/system_library.h"
#include "os/system_mapping.h"
#include "session/signatures.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef struct instance {
    TfLiteDelegate *delegate;
    litert_model *model;
} instance;

typedef struct library {
    deputy_core core;
    litert *engine;
} library;

/* libLiteRt.so holds one static lock while it compiles a model, and the delegate compiles its
 * standby meanwhile. So the host gets an image of the library to itself. */
static deputy_status open_own_image(const char *named, const char *in_python, const char *soname,
                                    const char *fix, void **out_handle)
{
    TRY(core_services.open_library(named, in_python, soname, fix, out_handle));
    const void *locking = dlsym(*out_handle, "LiteRtCreateCompiledModel");
    return locking ? system_copy_library(locking, out_handle) : DEPUTY_OK;
}

static deputy_status open_library(const options *o, bool alone, session_host *out_about,
                                  void **out_library)
{
    library *l = malloc(sizeof *l);
    if (!l)
        return fail_memory();
    l->core = core_services;
    if (!alone)
        l->core.open_library = open_own_image;
    deputy_status status = litert_open(&l->core, o->litert_library, &l->engine);
    if (status != DEPUTY_OK) {
        free(l);
        return status;
    }
    out_about->name = "LiteRT";
    out_about->shares_regions = true;
    *out_library = l;
    return DEPUTY_OK;
}

static void close_library(void *opened)
{
    litert_close(((library *)opened)->engine);
    free(opened);
}

/* A failure of the delegate's says more than the code that the host turns it into. */
static deputy_status explain(instance *in, deputy_status status)
{
    if (status != DEPUTY_OK && in->delegate)
        TRY(delegate_take_failure(in->delegate));
    return status;
}

static void unload(void *loaded)
{
    instance *in = loaded;
    litert_unload(in->model);
    delegate_destroy(in->delegate);
    free(in);
}

static bool is_padded(const void *data, size_t bytes)
{
    return shared_memory_find(data, bytes) != NULL;
}

static deputy_shape declared_shape(const TfLiteTensor *tensor)
{
    const TfLiteIntArray *signature = tensor->dims_signature;
    return litert_shape(signature && signature->size ? signature : tensor->dims);
}

static deputy_status tell_signature(const litert_model *model, const litert_signature *s,
                                    session *to)
{
    listed_port *ports = calloc(s->input_count + s->output_count + 1, sizeof *ports);
    if (!ports)
        return fail_memory();
    for (uint32_t p = 0; p < s->input_count + s->output_count; p++) {
        const TfLiteTensor *tensor = litert_signature_tensor(model, s, p);
        ports[p] = (listed_port){
            .name = s->ports[p].name, .shape.rank = DEPUTY_OPEN, .index = s->ports[p].tensor};
        if (tensor) {
            ports[p].type = litert_type(tensor->type);
            ports[p].shape = declared_shape(tensor);
        }
    }
    listed_signature listed = {
        NULL, s->name, s->subgraph, ports, ports + s->input_count, s->input_count, s->output_count};
    deputy_status status =
        signatures_add(session_parts_of(to), &listed, s == litert_chosen_signature(model));
    free(ports);
    return status;
}

static deputy_status set_up(instance *in, const model_source *source, bool is_first)
{
    delegate_model model = source->path && system_is_stored_file(source->path)
                               ? DELEGATE_COPY_OF_FILE
                               : DELEGATE_COPY_OF_BUFFER;
    if (source->session)
        TRY(delegate_create(source->session, model, &in->delegate));
    litert_settings settings = {.threads = source->threads ? source->threads : 1,
                                .kernels = LITERT_XNNPACK,
                                .delegate = in->delegate,
                                .is_padded = is_padded,
                                .lists_signatures = true,
                                .signature = source->signature};
    TRY(litert_load(((library *)source->library)->engine, source->data, source->bytes, &settings,
                    &in->model));
    for (uint32_t i = 0; is_first && source->session && litert_signature_at(in->model, i); i++)
        TRY(tell_signature(in->model, litert_signature_at(in->model, i), source->session));
    return litert_resize(in->model, NULL);
}

static deputy_status load(const model_source *source, void *first, void **out_instance)
{
    instance *in = calloc(1, sizeof *in);
    if (!in)
        return fail_memory();
    deputy_status status = explain(in, set_up(in, source, !first && !source->is_beside));
    if (status == DEPUTY_OK)
        *out_instance = in;
    else
        unload(in);
    return status;
}

static void describe_port(const TfLiteTensor *tensor, bool shape_is_guess, deputy_port *out)
{
    deputy_tensor described = litert_describe(tensor);
    *out = (deputy_port){.name = described.name,
                         .type = described.type,
                         .declared = declared_shape(tensor),
                         .quantization = described.quantization};
    port_set_shape(out, shape_is_guess ? &out->declared : &described.shape);
}

static deputy_status describe(void *loaded, pool *p, model_ports *out)
{
    const litert_model *model = ((instance *)loaded)->model;
    TRY(ports_create(p, litert_input_count(model), litert_output_count(model), out));
    for (uint32_t i = 0; i < out->input_count; i++)
        describe_port(litert_input(model, i), false, &out->inputs[i]);
    for (uint32_t i = 0; i < out->output_count; i++)
        describe_port(litert_output(model, i), litert_is_dynamic(model), &out->outputs[i]);
    const litert_signature *chosen = litert_chosen_signature(model);
    for (uint32_t i = 0; chosen && i < out->input_count + out->output_count; i++)
        out->inputs[i].name = chosen->ports[i].name;
    out->stateful = litert_is_stateful(model);
    return DEPUTY_OK;
}

/* It gives false if the signature lacks one of the ports. */
static bool find_aliases(const litert_signature *s, uint32_t input_count, uint32_t count,
                         port_places *places)
{
    if (s->input_count != input_count || s->input_count + s->output_count != count)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = i < input_count ? 0 : input_count;
        while (at < count && s->ports[at].tensor != places->tensors[i])
            at++;
        if (at == count)
            return false;
        places->aliases[i] = s->ports[s->ports[i].tensor == places->tensors[i] ? i : at].name;
    }
    return true;
}

static deputy_status locate(const model_source *source, void *loaded, pool *p, port_places *out)
{
    const litert_model *model = ((instance *)loaded)->model;
    const litert_signature *chosen = litert_chosen_signature(model);
    uint32_t count = litert_input_count(model) + litert_output_count(model);
    *out = (port_places){.subgraph = chosen ? chosen->subgraph : 0,
                         .tensors = POOL_NEW(p, int32_t, count),
                         .names = POOL_NEW(p, const char *, count),
                         .aliases = POOL_NEW(p, const char *, count)};
    if (p->failed)
        return fail_memory();
    for (uint32_t i = 0; i < count; i++) {
        out->tensors[i] = litert_port_index(model, i);
        out->names[i] = model_file_tensor_name(source->data, source->bytes, (uint32_t)out->subgraph,
                                               (uint32_t)out->tensors[i]);
    }
    for (const litert_signature *s; (s = litert_signature_at(model, out->signature_count));
         out->signature_count++)
        if (!out->signature && (chosen ? s == chosen : s->subgraph == 0) &&
            find_aliases(s, litert_input_count(model), count, out))
            out->signature = s->name;
    return DEPUTY_OK;
}

static deputy_status shapes(void *loaded, const deputy_buffer *inputs, deputy_buffer *outputs)
{
    instance *in = loaded;
    TRY(explain(in, litert_resize(in->model, inputs)));
    for (uint32_t i = 0; i < litert_output_count(in->model) && !litert_is_dynamic(in->model); i++)
        outputs[i].shape = litert_shape(litert_output(in->model, i)->dims);
    return DEPUTY_OK;
}

static deputy_status run(void *loaded, deputy_call *call)
{
    instance *in = loaded;
    return explain(in, litert_run(in->model, call));
}

const host litert_host = {
    .open = open_library,
    .close = close_library,
    .load = load,
    .unload = unload,
    .describe = describe,
    .locate = locate,
    .shapes = shapes,
    .run = run,
};
