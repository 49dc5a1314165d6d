/* Parameters that let one rule serve both formats. */
#include "rules.h"

#include <math.h>
#include <string.h>

subject subject_of(const deputy_core *core, const deputy_graph *graph, uint32_t n,
                   const char *mode_name)
{
    const deputy_node *node = &graph->nodes[n];
    return (subject){core, graph, node, core->describe(graph, node), mode_name};
}

const deputy_tensor *subject_data(const subject *s)
{
    return input_of(s->graph, s->node, (uint32_t)s->info.data);
}

static const deputy_tensor *main_output(const subject *s)
{
    return output_of(s->graph, s->node, 0);
}

/* The largest size, stride and dilation along any of a window's axes. */
typedef struct extent {
    double size, stride, dilation;
} extent;

static extent largest(const subject *s)
{
    extent most = {NAN, NAN, NAN};
    for (int32_t i = 0; i < s->info.window.rank; i++) {
        const deputy_window_axis *axis = &s->info.window.axes[i];
        most = (extent){fmax(most.size, axis->size), fmax(most.stride, fmax(1, axis->stride)),
                        fmax(most.dilation, fmax(1, axis->dilation))};
    }
    return most;
}

static double kernel(const subject *s)
{
    return largest(s).size;
}

static double stride(const subject *s)
{
    return largest(s).stride;
}

static double dilation(const subject *s)
{
    return largest(s).dilation;
}

static double length_of(const deputy_tensor *t, int32_t axis)
{
    return t && axis != DEPUTY_NO_AXIS ? (double)t->shape.dims[axis] : NAN;
}

static double input_channels(const subject *s)
{
    return length_of(subject_data(s), s->info.channel_axis);
}

double parameter_output_channels(const subject *s)
{
    return length_of(main_output(s), s->info.output_channel_axis);
}

static double depthwise(const subject *s)
{
    bool convolves = s->info.window.rank > 0 && s->info.weights != DEPUTY_NO_INPUT;
    return convolves ? (double)(s->info.kind == DEPUTY_OP_DEPTHWISE_CONV) : NAN;
}

double parameter_pixels(const subject *s)
{
    const deputy_tensor *t = main_output(s);
    double elements = 1;
    for (int32_t i = 0; t && i < t->shape.rank; i++)
        elements *= (double)t->shape.dims[i];
    return elements / parameter_output_channels(s);
}

static double rank(const subject *s)
{
    return main_output(s) ? (double)main_output(s)->shape.rank : NAN;
}

static double batch(const subject *s)
{
    return rank(s) >= 2 ? (double)main_output(s)->shape.dims[0] : NAN;
}

static double macs(const subject *s)
{
    return (double)s->node->macs;
}

parameter *parameter_named(const char *name)
{
    static const struct {
        const char *name;
        parameter *read;
    } parameters[] = {
        {"kernel", kernel},
        {"stride", stride},
        {"dilation", dilation},
        {"depthwise", depthwise},
        {"input_channels", input_channels},
        {"output_channels", parameter_output_channels},
        {"pixels", parameter_pixels},
        {"rank", rank},
        {"batch", batch},
        {"macs", macs},
    };
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        if (strcmp(parameters[i].name, name) == 0)
            return parameters[i].read;
    return NULL;
}
