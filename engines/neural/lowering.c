#include "neural/lowering.h"

const deputy_tensor *lowering_input(const lowering *l, int i)
{
    bool is_given = (uint32_t)i < l->node->input_count && l->node->inputs[i] >= 0;
    return is_given ? &l->b->graph->tensors[l->node->inputs[i]] : NULL;
}

double lowering_attribute(const lowering *l, const char *name)
{
    const deputy_attribute *a = name ? l->b->driver->core->attribute(l->node, name) : NULL;
    if (a && a->kind == DEPUTY_ATTRIBUTE_INT)
        return (double)*(const int64_t *)a->values;
    if (a && a->kind == DEPUTY_ATTRIBUTE_FLOAT)
        return *(const float *)a->values;
    return 0;
}

int64_t lowering_channels(const deputy_tensor *t)
{
    return t && t->shape.rank > 0 ? t->shape.dims[t->shape.rank - 1] : 1;
}

deputy_status lowering_open(nn_builder *b, const deputy_node *node, const struct op_row *row,
                            lowering *out)
{
    if (!row || node->flags & DEPUTY_NODE_CUSTOM)
        return REFUSE(b, NULL, "Deputy has no %s operation for %s", b->driver->names->prefix,
                      node->op);
    if (node->input_count - 1 >= MAX_OPERANDS || node->output_count - 1 >= MAX_OPERANDS)
        return REFUSE(b, "operands", "it must have from 1 to %d on each side", MAX_OPERANDS);
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] < 0)
            return REFUSE(b, NULL, "its output %u is missing", i);
    lowering l = {.b = b, .node = node, .row = row, .result = &b->graph->tensors[node->outputs[0]]};
    l.info = b->driver->core->describe(b->graph, node);
    l.data = lowering_input(&l, l.info.data);
    l.weights = lowering_input(&l, l.info.weights);
    if (!l.data)
        return REFUSE(b, NULL, "the input that it works on is missing");
    for (int i = 0; node->shape_inputs >> i; i++)
        if (node->shape_inputs >> i & 1 && lowering_input(&l, i) && !lowering_input(&l, i)->data)
            return REFUSE(b, "shape", "its input %d decides a shape, and is not constant", i);
    *out = l;
    return DEPUTY_OK;
}

deputy_status lowering_require_zeros(const lowering *l, const char *const *names)
{
    for (const char *const *name = names; *name; name++)
        if (lowering_attribute(l, *name) != 0)
            return REFUSE(l->b, *name, "the API has nothing like it");
    return DEPUTY_OK;
}

deputy_status lowering_constant(const lowering *l, int i, const deputy_tensor **out)
{
    const deputy_tensor *t = *out = lowering_input(l, i);
    if (!t || !t->data || t->type != DEPUTY_INT32 || t->bytes == 0)
        return REFUSE(l->b, "indexes", "its input %d must be a constant of int32", i);
    return DEPUTY_OK;
}

deputy_status lowering_bias(const lowering *l, deputy_tensor *out)
{
    int index = l->info.bias;
    bool is_float = l->data->type == DEPUTY_FLOAT32;
    if (is_float != (l->weights->type == DEPUTY_FLOAT32))
        return REFUSE(l->b, "weights", "the API has no quantised weights on float inputs");
    deputy_tensor bias = {.type = is_float ? DEPUTY_FLOAT32 : DEPUTY_INT32,
                          .shape = {1, {lowering_channels(l->result)}}};
    if (lowering_input(l, index))
        TRY(builder_unpack(l->b, l->node->inputs[index], &bias));
    else if (!(bias.data = builder_allocate(l->b, 4 * (size_t)lowering_channels(l->result))))
        return DEPUTY_NO_MEMORY;
    if (!bias.data)
        return REFUSE(l->b, "bias", "it must be constant");
    *out = bias;
    out->quantization = (deputy_quantization){0};
    return DEPUTY_OK;
}

deputy_status lowering_temporary(const lowering *l, const deputy_tensor *like, deputy_shape shape,
                                 uint32_t *out)
{
    deputy_tensor t = {.type = like->type, .shape = shape, .quantization = like->quantization};
    return builder_new_tensor(l->b, &t, out);
}
