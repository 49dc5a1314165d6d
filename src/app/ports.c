#include "app/ports.h"

#include "graph/builder.h"

#include <stdlib.h>
#include <string.h>

void port_set_shape(deputy_port *port, const deputy_shape *shape)
{
    port->shape = *shape;
    port->bytes = shape_bytes(port->type, shape);
}

static bool fits(const deputy_shape *shape, const deputy_shape *declared)
{
    if (declared->rank == DEPUTY_OPEN)
        return true;
    if (shape->rank != declared->rank)
        return false;
    for (int32_t i = 0; i < shape->rank; i++)
        if (declared->dims[i] != DEPUTY_OPEN && declared->dims[i] != shape->dims[i])
            return false;
    return true;
}

deputy_status port_check_shape(const deputy_port *input, const deputy_shape *shape)
{
    char given[SHAPE_TEXT_SIZE];
    char wanted[SHAPE_TEXT_SIZE];
    if (shape->rank < DEPUTY_OPEN || shape->rank > DEPUTY_MAX_RANK)
        return fail(DEPUTY_INVALID, "input \"%s\" cannot have rank %d", input->name, shape->rank);
    bool open = shape->rank == DEPUTY_OPEN;
    for (int32_t i = 0; i < shape->rank; i++)
        open |= shape->dims[i] < 0;
    if (open)
        return fail(DEPUTY_INVALID, "input \"%s\" has the open shape %s: give every dimension",
                    input->name, shape_format(shape, given));
    if (!fits(shape, &input->declared))
        return fail(DEPUTY_INVALID, "input \"%s\" takes the shape %s, not %s", input->name,
                    shape_format(&input->declared, wanted), shape_format(shape, given));
    if (shape_bytes(input->type, shape) > MAX_TENSOR_BYTES)
        return fail(DEPUTY_INVALID, "input \"%s\" would be over 4 GiB with the shape %s",
                    input->name, shape_format(shape, given));
    return DEPUTY_OK;
}

deputy_status ports_create(pool *p, size_t inputs, size_t outputs, model_ports *out)
{
    *out = (model_ports){.input_count = inputs, .output_count = outputs};
    out->inputs = POOL_NEW(p, deputy_port, inputs + outputs);
    if (!out->inputs)
        return fail_memory();
    out->outputs = out->inputs + inputs;
    return DEPUTY_OK;
}

deputy_status ports_copy(pool *p, const model_ports *ports, model_ports *out)
{
    TRY(ports_create(p, ports->input_count, ports->output_count, out));
    out->stateful = ports->stateful;
    for (size_t i = 0; i < ports->input_count + ports->output_count; i++) {
        deputy_port *port = &out->inputs[i];
        *port = ports->inputs[i];
        port->name = pool_text(p, port->name);
        port->quantization = graph_builder_copy_scales(p, port->quantization);
    }
    return p->failed ? fail_memory() : DEPUTY_OK;
}

static bool same_quantization(const deputy_quantization *a, const deputy_quantization *b)
{
    if (a->count != b->count || (a->count > 1 && a->axis != b->axis))
        return false;
    for (uint32_t i = 0; i < a->count; i++)
        if (a->scales[i] != b->scales[i] || a->zero_points[i] != b->zero_points[i])
            return false;
    return true;
}

static deputy_status compare_side(const char *side, const deputy_port *old, const deputy_port *new,
                                  size_t count)
{
    char was[SHAPE_TEXT_SIZE];
    char is[SHAPE_TEXT_SIZE];
    for (size_t i = 0; i < count; i++) {
        if (old[i].type != new[i].type || !shape_equal(&old[i].declared, &new[i].declared))
            return fail(DEPUTY_INVALID, "%s %zu was %s%s and is now %s%s", side, i,
                        type_name(old[i].type), shape_format(&old[i].declared, was),
                        type_name(new[i].type), shape_format(&new[i].declared, is));
        if (!same_quantization(&old[i].quantization, &new[i].quantization))
            return fail(DEPUTY_INVALID, "%s %zu has another scale or zero point", side, i);
        for (size_t other = 0; other < count; other++)
            if (strcmp(new[i].name, old[i].name) != 0 && strcmp(new[i].name, old[other].name) == 0)
                return fail(DEPUTY_INVALID, "\"%s\" was %s %zu and is now %s %zu", new[i].name,
                            side, other, side, i);
    }
    return DEPUTY_OK;
}

deputy_status ports_compare(const model_ports *old, const model_ports *new)
{
    if (old->input_count != new->input_count || old->output_count != new->output_count)
        return fail(DEPUTY_INVALID, "it has %zu inputs and %zu outputs, not %zu and %zu",
                    new->input_count, new->output_count, old->input_count, old->output_count);
    TRY(compare_side("input", old->inputs, new->inputs, old->input_count));
    return compare_side("output", old->outputs, new->outputs, old->output_count);
}

static deputy_status check_input(const deputy_port *port, deputy_buffer *input)
{
    if (input->shape.rank == 0 && port->shape.rank != DEPUTY_OPEN)
        input->shape = port->shape;
    TRY(port_check_shape(port, &input->shape));
    size_t needed = shape_bytes(port->type, &input->shape);
    char shape[SHAPE_TEXT_SIZE];
    if (input->bytes != needed)
        return fail(DEPUTY_INVALID, "input \"%s\" is %s%s, which takes %zu bytes, not %zu",
                    port->name, type_name(port->type), shape_format(&input->shape, shape), needed,
                    input->bytes);
    if (!input->data && needed)
        return fail(DEPUTY_INVALID, "the data of input \"%s\" is NULL", port->name);
    return DEPUTY_OK;
}

static deputy_status check_count(const char *side, const deputy_buffer *buffers, size_t count,
                                 size_t wanted)
{
    if (count != wanted)
        return fail(DEPUTY_INVALID, "the model has %zu %s%s, not %zu", wanted, side,
                    wanted == 1 ? "" : "s", count);
    return count && !buffers ? fail(DEPUTY_INVALID, "the array of %ss is NULL", side) : DEPUTY_OK;
}

deputy_status ports_check_inputs(const model_ports *ports, const deputy_buffer *inputs,
                                 size_t count, deputy_buffer **out)
{
    *out = NULL;
    TRY(check_count("input", inputs, count, ports->input_count));
    deputy_buffer *copy = calloc(count + 1, sizeof *copy);
    deputy_status status = copy ? DEPUTY_OK : fail_memory();
    for (size_t i = 0; i < count && status == DEPUTY_OK; i++) {
        copy[i] = inputs[i];
        status = check_input(&ports->inputs[i], &copy[i]);
    }
    if (status == DEPUTY_OK)
        *out = copy;
    else
        free(copy);
    return status;
}

static bool overlaps_any(const deputy_buffer *buffer, const deputy_buffer *others, size_t count)
{
    uintptr_t start = (uintptr_t)buffer->data;
    for (size_t i = 0; i < count; i++) {
        uintptr_t other = (uintptr_t)others[i].data;
        if (start >= other ? start - other < others[i].bytes : other - start < buffer->bytes)
            return buffer->bytes && others[i].bytes;
    }
    return false;
}

static deputy_status check_room(const deputy_port *port, const deputy_buffer *output,
                                const deputy_shape *shape)
{
    size_t needed = shape_bytes(port->type, shape);
    char text[SHAPE_TEXT_SIZE];
    if (output->data && output->bytes < needed)
        return fail(DEPUTY_INVALID, "output \"%s\" is %s%s, which needs %zu bytes, and has %zu",
                    port->name, type_name(port->type), shape_format(shape, text), needed,
                    output->bytes);
    return DEPUTY_OK;
}

deputy_status ports_check_outputs(const model_ports *ports, const deputy_buffer *inputs,
                                  const deputy_buffer *outputs, size_t count)
{
    TRY(check_count("output", outputs, count, ports->output_count));
    for (size_t i = 0; i < count; i++) {
        const deputy_port *port = &ports->outputs[i];
        if (!outputs[i].data && outputs[i].bytes)
            return fail(DEPUTY_INVALID,
                        "the data of output \"%s\" is NULL: to have it allocated, give 0 bytes",
                        port->name);
        if (shape_equal(&port->shape, &port->declared))
            TRY(check_room(port, &outputs[i], &port->declared));
        /* A fallback needs the inputs as they were. */
        if (overlaps_any(&outputs[i], inputs, ports->input_count) ||
            overlaps_any(&outputs[i], outputs, i))
            return fail(DEPUTY_INVALID, "output \"%s\" overlaps another buffer", port->name);
    }
    return DEPUTY_OK;
}

static void free_unless_callers(answer *a, size_t output)
{
    if (!a->callers[output].data)
        free(a->call.outputs[output].data);
    a->call.outputs[output].data = NULL;
}

static deputy_status allocate(deputy_call *call, uint32_t output, const deputy_shape *shape)
{
    answer *a = call->owner;
    const deputy_port *port = &a->ports->outputs[output];
    free_unless_callers(a, output);
    a->lacks_room = check_room(port, &a->callers[output], shape) != DEPUTY_OK;
    if (a->lacks_room) {
        call->outputs[output].shape = *shape;
        a->short_output = output;
        return DEPUTY_INVALID;
    }
    size_t bytes = shape_bytes(port->type, shape);
    void *data = a->callers[output].data;
    if (!data && (bytes > MAX_TENSOR_BYTES ||
                  posix_memalign(&data, HOST_ALIGNMENT, bytes + DEPUTY_BUFFER_PADDING) != 0))
        return fail_memory();
    call->outputs[output] = (deputy_buffer){data, bytes, *shape};
    return DEPUTY_OK;
}

deputy_status answer_open(answer *a, const model_ports *ports, const deputy_buffer *inputs,
                          deputy_buffer *outputs)
{
    *a = (answer){.ports = ports, .callers = outputs};
    a->call = (deputy_call){.inputs = inputs, .allocate = allocate, .owner = a};
    a->call.outputs = calloc(ports->output_count + 1, sizeof *outputs);
    if (!a->call.outputs)
        return fail_memory();
    for (size_t i = 0; i < ports->output_count; i++)
        a->call.outputs[i].shape.rank = DEPUTY_OPEN;
    return DEPUTY_OK;
}

deputy_status answer_close(answer *a, deputy_status status)
{
    if (status != DEPUTY_OK && a->lacks_room) {
        size_t i = a->short_output;
        status = check_room(&a->ports->outputs[i], &a->callers[i], &a->call.outputs[i].shape);
    }
    for (size_t i = 0; i < a->ports->output_count; i++) {
        if (status == DEPUTY_OK)
            a->callers[i] = a->call.outputs[i];
        else
            free_unless_callers(a, i);
    }
    free(a->call.outputs);
    return status;
}
