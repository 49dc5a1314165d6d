#include "backend/services.h"

#include "backend/registry.h"
#include "backend/scratch.h"
#include "backend/shortage.h"
#include "backend/streaming.h"
#include "backend/views.h"
#include "format/format.h"
#include "format/op_info.h"
#include "graph/weights.h"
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

static deputy_status write_light_model(const deputy_graph *view, const deputy_location *locations,
                                       void **out_model, size_t *out_bytes)
{
    return format_of(view->format)->write_light(view, locations, out_model, out_bytes);
}

static void graph_key(const deputy_graph *view, char out[DEPUTY_KEY_SIZE])
{
    hash_format(graph_hash(view), out);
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
    if (!m || m->buffer)
        return false;
    *out = (deputy_shared){m->id, m->descriptor, m->offset + m->bytes,
                           m->offset + (size_t)((char *)buffer->data - (char *)m->data)};
    return true;
}

static _Thread_local const deputy_call *current_call;

void services_set_current_call(const deputy_call *call)
{
    current_call = call;
}

static const void *find_host_run(const deputy_call *call)
{
    return call == current_call ? call->host_run : NULL;
}

const deputy_core core_services = {
    .version = DEPUTY_BACKEND_VERSION,
    .fail = fail_with,
    .message = status_message,
    .log = log_line,
    .write_model = write_model,
    .scratch_folder = give_scratch_folder,
    .open_part = views_open_part,
    .close_part = views_close_part,
    .open_library = paths_open_library,
    .installed_path = paths_installed,
    .find_backend = find_backend,
    .attribute = node_attribute,
    .type_name = type_name,
    .bytes_of = shape_bytes,
    .find_shared = find_shared,
    .describe = op_describe,
    .kind_name = op_kind_name,
    .open_groups = views_open_groups,
    .cut_groups = views_cut_groups,
    .close_groups = views_close_groups,
    .open_builder = views_open_builder,
    .add_tensor = views_add_tensor,
    .add_node = views_add_node,
    .finish_builder = views_finish_builder,
    .write_light_model = write_light_model,
    .locate_weights = graph_locate_weights,
    .stream_weights = streaming_run,
    .find_host_run = find_host_run,
    .graph_key = graph_key,
};
