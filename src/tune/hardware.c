#include "tune/hardware.h"

#include "base/text.h"

deputy_capabilities hardware_for_group(const target_table *table, int t, const grouping *gs,
                                       uint32_t g)
{
    deputy_capabilities about = *target_capabilities(table, t);
    if (about.types && target_form(&table->targets[t], gs, g) == FORM_INT8)
        about.types |= UINT64_C(1) << DEPUTY_FLOAT32 | UINT64_C(1) << DEPUTY_FLOAT16;
    return about;
}

const char *hardware_check_tensor(const deputy_capabilities *about, const deputy_tensor *tensor,
                                  char text[OBJECTION_SIZE])
{
    if (about->types && !(about->types & UINT64_C(1) << tensor->type))
        return text_format(text, OBJECTION_SIZE, "the device has no %s", type_name(tensor->type));
    if (about->max_rank && tensor->shape.rank > (int32_t)about->max_rank)
        return text_format(text, OBJECTION_SIZE, "rank %d is over the device's limit of %u",
                           tensor->shape.rank, about->max_rank);
    if (about->max_tensor_bytes && tensor->bytes > about->max_tensor_bytes)
        return text_format(text, OBJECTION_SIZE,
                           "a tensor of %zu bytes is over the device's limit of %llu",
                           tensor->bytes, (unsigned long long)about->max_tensor_bytes);
    return NULL;
}

bool hardware_is_inner(const grouping *gs, uint32_t g, uint32_t i)
{
    const group *about = &gs->groups[g];
    return about->own_count > 1 && i + 1 < about->output_count && !gs->readers[about->outputs[i]];
}

const char *hardware_check_group(const deputy_capabilities *about, const grouping *gs, uint32_t g,
                                 char text[OBJECTION_SIZE])
{
    const group *all = &gs->groups[g];
    if (all->varies)
        return text_format(text, OBJECTION_SIZE,
                           "only cpu takes control flow, shapes that depend on values, and values "
                           "that are not plain tensors");
    if (about->memory_bytes && all->weight_bytes + all->activation_bytes > about->memory_bytes)
        return text_format(text, OBJECTION_SIZE, "it needs %zu bytes, and the device has %llu",
                           all->weight_bytes + all->activation_bytes,
                           (unsigned long long)about->memory_bytes);
    for (uint32_t i = 0; i < all->input_count; i++)
        if (hardware_check_tensor(about, &gs->graph->tensors[all->inputs[i]], text))
            return text;
    /* The floats inside a QDQ group never exist on a device. Those of an island would. */
    bool is_fused =
        gs->graph->nodes[all->nodes[all->own_count - 1]].flags & DEPUTY_NODE_JOINS_PRODUCER;
    for (uint32_t i = 0; i < all->output_count; i++)
        if (!(is_fused && hardware_is_inner(gs, g, i)) &&
            hardware_check_tensor(about, &gs->graph->tensors[all->outputs[i]], text))
            return text;
    return NULL;
}
