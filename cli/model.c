#include "model.h"

#include "progress.h"

#include "base/text.h"
#include "graph/tensor.h"

#include <stdlib.h>
#include <string.h>

static deputy_tensor tensor_of(const deputy_port *port)
{
    return (deputy_tensor){.name = port->name,
                           .type = port->type,
                           .shape = port->declared,
                           .quantization = port->quantization};
}

static deputy_status read_ports(model *m)
{
    m->input_count = (uint32_t)deputy_model_input_count(m->handle);
    m->output_count = (uint32_t)deputy_model_output_count(m->handle);
    m->inputs = POOL_NEW(&m->pool, deputy_tensor, m->input_count);
    m->outputs = POOL_NEW(&m->pool, deputy_tensor, m->output_count);
    m->output_ports = POOL_NEW(&m->pool, deputy_port, m->output_count);
    m->first = POOL_NEW(&m->pool, deputy_buffer, m->input_count);
    m->answers = POOL_NEW(&m->pool, deputy_buffer, m->output_count);
    if (m->pool.failed)
        return fail_memory();
    deputy_port port;
    for (uint32_t i = 0; i < m->input_count; i++) {
        TRY(library_call(deputy_model_input(m->handle, i, &port)));
        m->inputs[i] = tensor_of(&port);
    }
    for (uint32_t i = 0; i < m->output_count; i++) {
        TRY(library_call(deputy_model_output(m->handle, i, &m->output_ports[i])));
        m->outputs[i] = tensor_of(&m->output_ports[i]);
    }
    return DEPUTY_OK;
}

/* A section of the config file that is chosen by fingerprint applies only once the model is open.
 */
static deputy_status follow_session(const model *m)
{
    deputy_options *in_force = NULL;
    TRY(library_call(deputy_session_options(m->session, &in_force)));
    return settings_follow_session(&m->call->settings, in_force);
}

deputy_status model_open(command_line *call, const deputy_option *changes, uint32_t flags,
                         model *out)
{
    *out = (model){.call = call};
    TRY(terminal_check_writable(call->settings.report));
    TRY(terminal_check_writable(call->settings.trace));
    TRY(terminal_check_writable(call->settings.metrics));
    deputy_options *given = NULL;
    TRY(arguments_options(call, changes, &given));
    deputy_status status =
        library_call(deputy_model_open(call->operands[0], given, flags, &out->handle));
    deputy_options_destroy(given);
    TRY(status);
    TRY(read_ports(out));
    if (flags & DEPUTY_HOST_ALONE)
        return DEPUTY_OK;
    TRY(library_call(deputy_model_session(out->handle, &out->session)));
    return call->settings.config ? follow_session(out) : DEPUTY_OK;
}

deputy_status model_open_signature(const model *open, const char *name, command_line *call,
                                   model *out)
{
    *out = (model){.call = call};
    TRY(library_call(deputy_model_open_signature(open->handle, name, &out->handle)));
    TRY(read_ports(out));
    return library_call(deputy_model_session(out->handle, &out->session));
}

static void free_answers(model *m)
{
    for (uint32_t i = 0; m->answers && i < m->output_count; i++) {
        deputy_free(m->answers[i].data);
        m->answers[i] = (deputy_buffer){0};
    }
}

void model_close(model *m)
{
    free_answers(m);
    for (uint32_t i = 0; m->first && i < m->input_count; i++)
        free(m->first[i].data);
    deputy_session_release(m->session);
    deputy_model_close(m->handle);
    pool_free(&m->pool);
    *m = (model){0};
}

deputy_status model_use(command_line *call, const deputy_option *changes,
                        deputy_status (*use)(model *m))
{
    model m;
    deputy_status status = model_open(call, changes, 0, &m);
    if (status == DEPUTY_OK)
        status = use(&m);
    model_close(&m);
    return status;
}

/* An engine's message says nothing of what the command chose for the user. */
static deputy_status add_advice(const model *m, deputy_status status)
{
    char shape[SHAPE_TEXT_SIZE];
    if (m->made_up)
        return fail(status, "%.800s; if the model needs real input, give --input",
                    status_message());
    if (m->sized_by_file)
        return fail(status, "%.800s; if the model cannot take %s, choose a size with --shape",
                    status_message(), shape_format(&m->sized_by_file->shape, shape));
    return status;
}

deputy_status model_run(model *m, const deputy_buffer *inputs)
{
    free_answers(m);
    if (!m->has_run)
        progress_start(m->session);
    deputy_status status = library_call(
        deputy_model_run(m->handle, inputs, m->input_count, m->answers, m->output_count));
    progress_stop();
    if (status == DEPUTY_OK && !m->has_run)
        TRY(model_check_calibrated(m));
    m->has_run = true;
    for (uint32_t i = 0; i < m->output_count; i++) {
        m->outputs[i].shape = m->answers[i].shape;
        m->outputs[i].data = m->answers[i].data;
        m->outputs[i].bytes = m->answers[i].bytes;
    }
    if (status == DEPUTY_OK || status == DEPUTY_LIMIT_MISSED || status == DEPUTY_UNAVAILABLE)
        return status;
    return add_advice(m, status);
}

deputy_status model_wait(const model *m)
{
    progress_start(m->session);
    deputy_status status = library_call(deputy_session_wait(m->session, DEPUTY_FOREVER));
    progress_stop();
    return status;
}

deputy_status model_plan_range(model *m)
{
    if (!m->least || !m->session || m->has_planned_range)
        return DEPUTY_OK;
    m->has_planned_range = true;
    progress_start(m->session);
    deputy_status status = library_call(deputy_model_plan_range(
        m->handle, m->first, m->least, m->most, m->input_count, DEPUTY_FOREVER));
    progress_stop();
    if (status == DEPUTY_OK || status == DEPUTY_LIMIT_MISSED || status == DEPUTY_UNAVAILABLE)
        return status;
    return add_advice(m, status_context(status, "within the range of --shape"));
}

deputy_status model_summarize(const model *m, model_summary *out, json_t **out_counters)
{
    char *text = NULL;
    json_t *report = NULL;
    TRY(library_call(deputy_session_report(m->session, DEPUTY_AS_JSON, &text)));
    TRY(reply_parse(text, &report));
    json_t *summary = json_object_get(report, "summary"), *nodes = json_object_get(report, "nodes");
    json_t *counters = json_object_get(report, "counters");
    *out = (model_summary){.threads = reply_number(report, "threads"),
                           .latency_ms = reply_number(summary, "latency_ms"),
                           .cpu_latency_ms = reply_number(summary, "cpu_latency_ms"),
                           .planned_runs = reply_number(counters, "planned_runs"),
                           .fallbacks = reply_number(counters, "fallbacks")};
    text_format(out->host, sizeof out->host, "%s", reply_text(report, "host"));
    text_format(out->source, sizeof out->source, "%s", reply_text(summary, "source"));
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *target = reply_text(json_array_get(nodes, i), "target");
        out->nodes_off_cpu += strcmp(target, "cpu") != 0 && strcmp(target, "host") != 0;
    }
    if (out_counters)
        *out_counters = json_incref(counters);
    json_decref(report);
    return DEPUTY_OK;
}
