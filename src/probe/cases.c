#include "probe/cases.h"

#include "base/text.h"
#include "format/format.h"

#include <string.h>

bool case_next(deputy_format format, probe_case *c)
{
    const case_row *row = c->row ? c->row : format == DEPUTY_TFLITE ? tflite_cases : onnx_cases;
    uint32_t left = row->types >> (c->model.type + 1) << (c->model.type + 1);
    if (!left)
        left = (++row)->types;
    if (!row->name)
        return false;
    c->row = row;
    c->model = (model_text){format, (deputy_type)__builtin_ctz(left), row->version, row->text};
    text_format(c->name, sizeof c->name, "%s/%s/%s", format_of(format)->name, row->name,
                type_name(c->model.type));
    return true;
}

bool case_is_net(const probe_case *c)
{
    return strncmp(c->row->name, "net/", 4) == 0;
}
