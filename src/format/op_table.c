#include "format/op_table.h"

#include "graph/tensor.h"

uint32_t op_axis_mask(int32_t rank, int64_t axis)
{
    int64_t at = axis < 0 && axis >= -rank ? axis + rank : axis;
    return at >= 0 && at < rank && rank <= DEPUTY_MAX_RANK ? 1U << at : OP_ALL_AXES;
}

uint32_t op_axes_from(int32_t rank, int64_t axis)
{
    uint32_t first = op_axis_mask(rank, axis);
    return first == OP_ALL_AXES ? first : (1U << rank) - first;
}

uint32_t op_listed_axes(int32_t rank, const deputy_tensor *list)
{
    if (!list || !list->data || (list->type != DEPUTY_INT32 && list->type != DEPUTY_INT64) ||
        list->bytes != shape_bytes(list->type, &list->shape))
        return OP_ALL_AXES;
    uint32_t axes = 0;
    for (size_t i = 0; i < shape_elements(&list->shape); i++) {
        double axis = 0;
        tensor_read(list, list->data, i, 1, &axis);
        bool is_small = axis >= -DEPUTY_MAX_RANK && axis < DEPUTY_MAX_RANK;
        axes |= is_small ? op_axis_mask(rank, (int64_t)axis) : OP_ALL_AXES;
    }
    return axes;
}

uint32_t op_window_axes(const deputy_op_info *info)
{
    const deputy_window *window = &info->window;
    if (window->rank == 0 || info->channel_axis == DEPUTY_NO_AXIS)
        return OP_ALL_AXES;
    bool mixes_channels = info->kind == DEPUTY_OP_CONV || info->kind == DEPUTY_OP_TRANSPOSE_CONV;
    uint32_t axes = mixes_channels ? 1U << info->channel_axis : 0;
    for (int32_t i = 0; i < window->rank; i++)
        if (window->axes[i].size != 1)
            axes |= 1U << (window->first_axis + i);
    return axes;
}

int32_t op_window_number(int64_t value)
{
    return value < 0 ? 0 : value > INT32_MAX ? INT32_MAX : (int32_t)value;
}
