/* Opening a model, and what it says about itself. */
#include "app/model.h"

#include "base/clock.h"
#include "graph/tensor.h"
#include "os/system.h"

#include <stdlib.h>

bool model_is_inherited(const deputy_model *m)
{
    return m->fork_count != system_fork_count();
}

version *model_retain_serving(deputy_model *m)
{
    pthread_mutex_lock(&m->lock);
    version *v = version_retain(m->serving);
    pthread_mutex_unlock(&m->lock);
    return v;
}

void model_release(deputy_model *m, version *v)
{
    /* A session writes its files as it ends, over those of the one that is serving. */
    while (version_release(v)) {
        v = model_retain_serving(m);
        if (version_session(v))
            session_write_files(version_session(v));
    }
}

static void destroy(deputy_model *m)
{
    version_release(m->previous); /* First, so that the report left on disk is the other's. */
    version_release(m->serving);
    pthread_mutex_destroy(&m->lock);
    pthread_mutex_destroy(&m->shape_lock);
    pool_free(&m->pool);
    free(m);
}

static deputy_status set_up(deputy_model *m, const version_origin *origin,
                            const deputy_options *given)
{
    TRY(version_open(origin, given, &m->serving));
    m->format = version_format(m->serving);
    TRY(ports_copy(&m->pool, version_ports(m->serving), &m->ports));
    return budget_add(m);
}

static deputy_status open_model(version_origin origin, const deputy_options *given, uint32_t flags,
                                deputy_model **out)
{
    if (flags & ~(uint32_t)DEPUTY_HOST_ALONE)
        return fail(DEPUTY_INVALID, "unknown flags 0x%x", flags);
    origin.host_alone = flags & DEPUTY_HOST_ALONE;
    deputy_model *m = calloc(1, sizeof *m);
    if (!m)
        return fail_memory();
    m->fork_count = system_fork_count();
    m->serving_number = m->last_number = 1;
    m->last_call = clock_now();
    pthread_mutex_init(&m->lock, NULL);
    pthread_mutex_init(&m->shape_lock, NULL);
    deputy_status status = set_up(m, &origin, given);
    if (status == DEPUTY_OK)
        *out = m;
    else
        destroy(m);
    return status;
}

deputy_status deputy_model_open(const char *path, const deputy_options *given, uint32_t flags,
                                deputy_model **out)
{
    REQUIRE_OUT(out);
    REQUIRE(path);
    return open_model((version_origin){.path = path}, given, flags, out);
}

deputy_status deputy_model_open_memory(const void *data, size_t bytes, const deputy_options *given,
                                       uint32_t flags, deputy_model **out)
{
    REQUIRE_OUT(out);
    REQUIRE(data);
    return open_model((version_origin){.data = data, .bytes = bytes}, given, flags, out);
}

deputy_status deputy_model_close(deputy_model *model)
{
    /* A forked child has none of the threads, and must leave its parent's workers alone. */
    if (!model || model_is_inherited(model))
        return DEPUTY_OK;
    deputy_status status = pipeline_close(model->pipeline);
    budget_remove(model);
    destroy(model);
    return status == DEPUTY_OK ? status : fail(status, "closing the model cancelled requests");
}

deputy_status deputy_model_session(deputy_model *model, deputy_session **out)
{
    REQUIRE_OUT(out);
    REQUIRE_MODEL(model);
    version *v = model_retain_serving(model);
    if (version_session(v))
        *out = (deputy_session *)session_retain(version_session(v));
    model_release(model, v);
    return *out ? DEPUTY_OK : fail(DEPUTY_NOT_FOUND, "the host alone has no session");
}

deputy_format deputy_model_format(const deputy_model *model)
{
    return model ? model->format : DEPUTY_TFLITE;
}

size_t deputy_model_input_count(const deputy_model *model)
{
    return model ? model->ports.input_count : 0;
}

size_t deputy_model_output_count(const deputy_model *model)
{
    return model ? model->ports.output_count : 0;
}

static deputy_status read_port(deputy_model *m, bool input, size_t index, deputy_port *out)
{
    size_t count = input ? m->ports.input_count : m->ports.output_count;
    if (index >= count)
        return fail(DEPUTY_INVALID, "there is no %s %zu: the model has %zu",
                    input ? "input" : "output", index, count);
    pthread_mutex_lock(&m->lock);
    *out = (input ? m->ports.inputs : m->ports.outputs)[index];
    pthread_mutex_unlock(&m->lock);
    return DEPUTY_OK;
}

deputy_status deputy_model_input(deputy_model *model, size_t index, deputy_port *out)
{
    REQUIRE_MODEL(model);
    REQUIRE(out);
    return read_port(model, true, index, out);
}

deputy_status deputy_model_output(deputy_model *model, size_t index, deputy_port *out)
{
    REQUIRE_MODEL(model);
    REQUIRE(out);
    return read_port(model, false, index, out);
}

/* `shapes` has room for every port. */
static void change_shape(deputy_model *m, size_t input, const deputy_shape *shape,
                         deputy_buffer *shapes)
{
    const model_ports *ports = &m->ports;
    deputy_buffer *outputs = shapes + ports->input_count;
    bool all_known = true;
    for (size_t i = 0; i < ports->input_count; i++) {
        shapes[i].shape = i == input ? *shape : ports->inputs[i].shape;
        shapes[i].bytes = shape_bytes(ports->inputs[i].type, &shapes[i].shape);
        all_known &= !shape_is_open(&shapes[i].shape);
    }
    for (size_t i = 0; i < ports->output_count; i++)
        outputs[i].shape = ports->outputs[i].declared;
    /* Inputs change one by one, so they may not suit each other yet. A run says if they do not. */
    version *v = model_retain_serving(m);
    bool told = all_known && version_shapes(v, shapes, outputs) == DEPUTY_OK;
    model_release(m, v);

    pthread_mutex_lock(&m->lock);
    port_set_shape(&ports->inputs[input], shape);
    for (size_t i = 0; i < ports->output_count; i++)
        port_set_shape(&ports->outputs[i], told ? &outputs[i].shape : &ports->outputs[i].declared);
    pthread_mutex_unlock(&m->lock);
}

deputy_status deputy_model_set_shape(deputy_model *model, size_t input, const deputy_shape *shape)
{
    REQUIRE_MODEL(model);
    REQUIRE(shape);
    deputy_port port;
    TRY(read_port(model, true, input, &port));
    TRY(port_check_shape(&port, shape));
    deputy_buffer *shapes =
        calloc(model->ports.input_count + model->ports.output_count, sizeof *shapes);
    if (!shapes)
        return fail_memory();
    pthread_mutex_lock(&model->shape_lock);
    change_shape(model, input, shape, shapes);
    pthread_mutex_unlock(&model->shape_lock);
    free(shapes);
    return DEPUTY_OK;
}
