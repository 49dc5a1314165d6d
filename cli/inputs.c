/* Where a model's inputs come from: --input, --shape, the samples, or nowhere. */
#include "model.h"

#include "base/hash.h"
#include "base/text.h"
#include "files/array.h"
#include "files/content.h"
#include "files/marking.h"
#include "graph/tensor.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Flags that are given once for each input ---- */

static deputy_status refuse_name(const model *m, const char *name, const char *text)
{
    char names[MESSAGE_SIZE / 2] = "";
    for (uint32_t i = 0; i < m->input_count; i++)
        text_format(names + strlen(names), sizeof names - strlen(names), "%s\"%s\"", i ? ", " : "",
                    m->inputs[i].name);
    return fail(DEPUTY_INVALID, "--%s %.200s names no input; the model has %s", name, text, names);
}

/* The input that NAME= or N= picks, and the text after it; NULL if there is no such prefix. */
static const char *after_name(const model *m, const char *text, uint32_t *out_input)
{
    for (int numbered = 0; numbered < 2; numbered++) {
        for (uint32_t i = 0; i < m->input_count; i++) {
            char number[16];
            const char *name =
                numbered ? text_format(number, sizeof number, "%u", i) : m->inputs[i].name;
            *out_input = i;
            if (strncmp(text, name, strlen(name)) == 0 && text[strlen(name)] == '=')
                return text + strlen(name) + 1;
        }
    }
    return NULL;
}

/* Gives each input its value of the flag, or NULL. Those without a name fill the gaps in order. */
static deputy_status assign(model *m, const char *name, const char ***out)
{
    const char **values = *out = POOL_NEW(&m->pool, const char *, m->input_count + 1);
    if (!values)
        return fail_memory();
    const deputy_option *flags = m->call->flags;
    for (int pass = 0; pass < 2; pass++) {
        for (const deputy_option *f = flags; f < flags + m->call->flag_count; f++) {
            uint32_t input = 0;
            const char *value = after_name(m, f->value, &input);
            if (strcmp(f->key, name) != 0 || (value != NULL) != (pass == 0))
                continue;
            if (!value && strchr(f->value, '=') && access(f->value, F_OK) != 0)
                return refuse_name(m, name, f->value);
            for (input = value ? input : 0; !value && values[input];)
                input++;
            if (input == m->input_count || values[input])
                return fail(DEPUTY_INVALID, "--%s %s is one too many; the model has %u input%s",
                            name, f->value, m->input_count, m->input_count == 1 ? "" : "s");
            values[input] = value ? value : f->value;
        }
    }
    return DEPUTY_OK;
}

/* ---- Shapes ---- */

/* It gives NULL if no length begins at `at`. */
static const char *parse_length(const char *at, int64_t *out)
{
    size_t digits = strspn(at, "0123456789");
    *out = strtol(at, NULL, 10);
    return digits > 0 && digits <= 9 ? at + digits : NULL;
}

/* A plain shape is a range whose ends are equal. */
static deputy_status parse_shape(const char *text, deputy_shape *out_least, deputy_shape *out_most)
{
    *out_least = *out_most = (deputy_shape){0};
    for (const char *at = text;; at++) {
        int64_t least = 0, most = 0;
        at = parse_length(at, &least);
        most = least;
        if (at && strncmp(at, "..", 2) == 0)
            at = parse_length(at + 2, &most);
        if (!at || out_least->rank == DEPUTY_MAX_RANK || !strchr("x,", *at))
            return fail(DEPUTY_INVALID,
                        "--shape: \"%s\" is not a shape, such as 1x3x320x320 or 1x8..128", text);
        if (most < least)
            return fail(DEPUTY_INVALID, "--shape: the range in \"%s\" must begin with its low end",
                        text);
        out_least->dims[out_least->rank++] = least;
        out_most->dims[out_most->rank++] = most;
        if (!*at)
            return DEPUTY_OK;
    }
}

/* An axis with a range stays open, so that a file keeps its own length there. An input that is made
 * up takes the high end. */
static deputy_status apply_shape(model *m, uint32_t i, const char *text, deputy_shape *least,
                                 deputy_shape *most)
{
    TRY(parse_shape(text, least, most));
    m->inputs[i].shape = *most;
    for (int32_t axis = 0; axis < most->rank; axis++)
        if (least->dims[axis] < most->dims[axis])
            m->inputs[i].shape.dims[axis] = DEPUTY_OPEN;
    return status_context(library_call(deputy_model_set_shape(m->handle, i, most)), "--shape");
}

static deputy_status apply_shapes(model *m)
{
    const char **texts = NULL;
    TRY(assign(m, "shape", &texts));
    deputy_shape *least = POOL_NEW(&m->pool, deputy_shape, m->input_count);
    deputy_shape *most = POOL_NEW(&m->pool, deputy_shape, m->input_count);
    if (!least || !most)
        return fail_memory();
    for (uint32_t i = 0; i < m->input_count; i++) {
        if (texts[i])
            TRY(apply_shape(m, i, texts[i], &least[i], &most[i]));
        if (!shape_equal(&least[i], &most[i])) {
            m->least = least;
            m->most = most;
        }
    }
    return DEPUTY_OK;
}

/* ---- The first inputs ---- */

static deputy_status read_files(model *m)
{
    const char **paths = NULL;
    TRY(assign(m, "input", &paths));
    content found = {0};
    bool shared = m->input_count > 1 && paths[0] &&
                  content_of_file(paths[0], &found) == DEPUTY_OK && found.kind == CONTENT_ZIP;
    for (uint32_t i = 1; i < m->input_count; i++)
        shared = shared && !paths[i];
    for (uint32_t i = 0; i < m->input_count; i++) {
        const deputy_tensor *t = &m->inputs[i];
        char shape[SHAPE_TEXT_SIZE];
        if (!shared && !paths[i])
            return fail(DEPUTY_INVALID, "the input \"%s\", %s%s, has no file; add --input %s=FILE",
                        t->name, type_name(t->type), shape_format(&t->shape, shape), t->name);
        input_request request = {t, m->call->settings.scale, i, shared};
        deputy_status status = input_read(paths[shared ? 0 : i], &request, &m->first[i]);
        TRY(status == DEPUTY_FAILED ? DEPUTY_INVALID : status);
    }
    return DEPUTY_OK;
}

static deputy_status keep_sample(void *user, const char *name, const deputy_buffer *inputs)
{
    (void)name;
    model *m = user;
    for (uint32_t i = 0; i < m->input_count; i++) {
        array copy;
        TRY(array_create(m->inputs[i].type, &inputs[i].shape, &copy));
        memcpy(copy.buffer.data, inputs[i].data, inputs[i].bytes);
        m->first[i] = copy.buffer;
    }
    return DEPUTY_OK;
}

/* Wide integers are usually indexes or masks, which only 0 and 1 are sure to suit. */
static double noise(const deputy_tensor *t, uint64_t *seed)
{
    double unit = random_unit(seed);
    if (type_is_float(t->type) || t->type == DEPUTY_COMPLEX64)
        return 2 * unit - 1;
    if (type_bits(t->type) > 16 || t->type == DEPUTY_BOOL)
        return unit < 0.5;
    bool is_unsigned =
        t->type == DEPUTY_UINT4 || t->type == DEPUTY_UINT8 || t->type == DEPUTY_UINT16;
    return (unit - (is_unsigned ? 0 : 0.5)) * (1 << type_bits(t->type));
}

static deputy_status make_up(model *m, uint32_t input, stand_in kind)
{
    deputy_port port;
    TRY(library_call(deputy_model_input(m->handle, input, &port)));
    deputy_tensor t = {.type = port.type, .shape = port.shape};
    if (t.shape.rank > 1 && t.shape.dims[0] == DEPUTY_OPEN)
        t.shape.dims[0] = 1;
    char shape[SHAPE_TEXT_SIZE];
    if (shape_is_open(&t.shape))
        return fail(DEPUTY_INVALID,
                    "the input \"%s\" has the open shape %s; give --shape %s=AxBx..., --input or "
                    "--samples",
                    port.name, shape_format(&port.shape, shape), port.name);
    array made;
    TRY(array_create(t.type, &t.shape, &made));
    m->first[input] = made.buffer;
    uint64_t seed = input;
    for (size_t i = 0; kind == STAND_IN_NOISE && i < tensor_value_count(&t); i++)
        tensor_write(&t, made.buffer.data, i, 1, &(double){noise(&t, &seed)});
    return DEPUTY_OK;
}

deputy_status model_load_inputs(model *m, stand_in otherwise)
{
    TRY(apply_shapes(m));
    if (flag_text(m->call, "input"))
        TRY(read_files(m));
    else if (m->call->settings.samples)
        TRY(model_each_sample(m, 1, keep_sample, m));
    else
        m->made_up = true;
    for (uint32_t i = 0; i < m->input_count; i++) {
        if (m->made_up)
            TRY(make_up(m, i, otherwise));
        if (m->least && !shape_equal(&m->least[i], &m->most[i]))
            continue;
        if (m->least)
            m->least[i] = m->most[i] = m->first[i].shape;
        for (int32_t axis = 1; axis < m->inputs[i].shape.rank; axis++)
            if (m->inputs[i].shape.dims[axis] == DEPUTY_OPEN)
                m->sized_by_file = &m->inputs[i];
        m->inputs[i].shape = m->first[i].shape;
    }
    return DEPUTY_OK;
}

/* ---- Samples ---- */

typedef struct visit {
    sample_user *use;
    void *user;
    const char *truth;
    size_t left;
    deputy_status status;
    char message[MESSAGE_SIZE];
} visit;

static bool visit_sample(void *user, const char *name, const deputy_buffer *inputs)
{
    visit *v = user;
    if (marking_is_mask(v->truth, name))
        return true;
    v->status = v->use(v->user, name, inputs);
    if (v->status != DEPUTY_OK)
        text_format(v->message, sizeof v->message, "sample %s: %s", name, status_message());
    return v->status == DEPUTY_OK && --v->left > 0;
}

deputy_status model_each_sample(const model *m, size_t most, sample_user *use, void *user)
{
    visit v = {.use = use, .user = user, .truth = m->call->settings.truth, .left = most};
    if (!m->call->settings.samples)
        return DEPUTY_OK;
    TRY(samples_read(m->call->settings.samples, m->inputs, m->input_count, m->call->settings.scale,
                     visit_sample, &v));
    return v.status == DEPUTY_OK ? DEPUTY_OK : fail(v.status, "%s", v.message);
}
