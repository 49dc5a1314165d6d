#include "backend/services.h"

#include "backend/registry.h"
#include "backend/scratch.h"
#include "backend/shortage.h"
#include "format/format.h"
#include "format/op_info.h"
#include "graph/graph.h"
#include "journal/log.h"
#include "os/paths.h"
#include "os/shared_memory.h"

#include <stdarg.h>
#include <stdio.h>

DEPUTY_PRINTF(2, 3) static deputy_status fail_with(deputy_status status, const char *format, ...)
{
    char text[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return shortage_classify(fail(status, "%s", text));
}

static deputy_status give_scratch_folder(const char **out_path)
{
    return shortage_classify(scratch_folder(out_path));
}

static deputy_status write_model(const deputy_graph *view, void **out_model, size_t *out_bytes)
{
    return format_of(view->format)->write(view, out_model, out_bytes);
}

/* A graph of our own over a view, which may be one that the backend put together. */
static deputy_status adopt(const deputy_graph *view, graph **out)
{
    TRY(graph_create(view->format, view->tensor_count, view->node_count, 0, view->output_count,
                     out));
    graph *g = *out;
    for (uint32_t t = 0; t < view->tensor_count; t++)
        g->tensors[t] = view->tensors[t];
    for (uint32_t n = 0; n < view->node_count; n++)
        g->nodes[n] = view->nodes[n];
    for (uint32_t i = 0; i < view->output_count; i++)
        g->outputs[i] = view->outputs[i];
    return graph_finish(g);
}

static deputy_status open_part(const deputy_graph *view, uint32_t first, uint32_t count,
                               const deputy_graph **out_part)
{
    *out_part = NULL;
    if (count == 0 || first > view->node_count || count > view->node_count - first)
        return fail(DEPUTY_INVALID, "a graph of %u nodes has no %u nodes from position %u",
                    view->node_count, count, first);
    graph *whole = NULL;
    graph *part = NULL;
    deputy_status status = adopt(view, &whole);
    if (status == DEPUTY_OK)
        status = graph_extract_range(whole, first, count, &part);
    graph_release(whole);
    *out_part = part ? &part->view : NULL;
    return status;
}

static void close_part(const deputy_graph *part)
{
    graph_release((graph *)part);
}

static deputy_status find_backend(const char *name, const deputy_backend_table **out_table)
{
    pool p = {0};
    backend_kind kind;
    deputy_status status = registry_find(name, &p, &kind);
    if (status == DEPUTY_OK && kind.manifest)
        status = fail(DEPUTY_UNSUPPORTED, "%s is a manifest; only a plug-in has a table", name);
    *out_table = status == DEPUTY_OK ? kind.table : NULL;
    pool_free(&p);
    return status;
}

static shared_finder *workers_finder;

void services_set_shared_finder(shared_finder *finder)
{
    workers_finder = finder;
}

static bool find_shared(const deputy_buffer *buffer, deputy_shared *out)
{
    if (workers_finder)
        return workers_finder(buffer, out);
    const shared_memory *m = shared_memory_find(buffer->data, buffer->bytes);
    if (m)
        *out = (deputy_shared){m->id, m->descriptor, m->offset + m->bytes,
                               m->offset + (size_t)((char *)buffer->data - (char *)m->data)};
    return m != NULL;
}

const deputy_core core_services = {
    .version = DEPUTY_BACKEND_VERSION,
    .fail = fail_with,
    .message = status_message,
    .log = log_line,
    .write_model = write_model,
    .scratch_folder = give_scratch_folder,
    .open_part = open_part,
    .close_part = close_part,
    .open_library = paths_open_library,
    .installed_path = paths_installed,
    .find_backend = find_backend,
    .attribute = node_attribute,
    .type_name = type_name,
    .bytes_of = shape_bytes,
    .find_shared = find_shared,
    .describe = op_describe,
    .kind_name = op_kind_name,
};
