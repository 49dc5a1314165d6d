#include "hosts/litert/weights.h"

#include "os/system_mapping.h"

static weights_memory kind_of(system_mapping mapping)
{
    return mapping.is_file       ? WEIGHTS_IN_FILE
           : mapping.is_writable ? WEIGHTS_WRITABLE
                                 : WEIGHTS_READ_ONLY;
}

weights_memory weights_locate(const TfLiteContext *context)
{
    weights_memory found = WEIGHTS_IN_FILE;
    system_mapping mapping = {0};
    for (size_t t = 0; t < context->tensors_size && found != WEIGHTS_WRITABLE; t++) {
        const TfLiteTensor *tensor = &context->tensors[t];
        uintptr_t address = (uintptr_t)tensor->data;
        if (tensor->allocation_type != TFLITE_CONSTANT || !tensor->data ||
            (address >= mapping.start && address < mapping.end))
            continue;
        mapping = system_find_mapping(tensor->data);
        if (kind_of(mapping) > found)
            found = kind_of(mapping);
    }
    /* With no constant to go by, a tensor's name shows where the model lies. */
    if (mapping.end == 0 && context->tensors_size > 0)
        return system_find_mapping(context->tensors[0].name).is_file ? WEIGHTS_IN_FILE
                                                                     : WEIGHTS_READ_ONLY;
    return found;
}
