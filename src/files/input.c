#include "files/input.h"

#include "base/text.h"
#include "files/array.h"
#include "files/content.h"
#include "files/image.h"
#include "files/wav.h"
#include "graph/tensor.h"
#include "journal/log.h"
#include "os/file.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define WANTED "an array (.npy, .npz), an image (JPEG, PNG, BMP, PPM, PGM) or a WAV sound"
#define SMALL_FILE_BYTES ((size_t)256 << 20)
#define LARGE_FILE_BYTES ((size_t)2 << 30)
#define USUAL_RATE 16000

static deputy_status refuse(const deputy_tensor *input, const char *found, const char *fix)
{
    char shape[SHAPE_TEXT_SIZE];
    return fail(DEPUTY_INVALID, "it is %s, but the input \"%.200s\" is %s%s; %s", found,
                input->name, type_name(input->type), shape_format(&input->shape, shape), fix);
}

static deputy_status create_like(const deputy_tensor *tensor, deputy_buffer *out)
{
    array a;
    TRY(array_create(tensor->type, &tensor->shape, &a));
    *out = a.buffer;
    return DEPUTY_OK;
}

/* The widest element has 8 bytes. */
static size_t file_limit(const deputy_tensor *input)
{
    bool large =
        shape_is_open(&input->shape) || shape_elements(&input->shape) > SMALL_FILE_BYTES / 16;
    return large ? LARGE_FILE_BYTES : SMALL_FILE_BYTES;
}

/* ---- Arrays ---- */

static deputy_shape without_ones(const deputy_shape *shape)
{
    deputy_shape rest = {0};
    for (int32_t i = 0; i < shape->rank; i++)
        if (shape->dims[i] != 1)
            rest.dims[rest.rank++] = shape->dims[i];
    return rest;
}

/* An array may lack the batch axis, and where nothing is open any other axis of length 1. */
static bool fit_shape(const deputy_shape *found, deputy_shape *wanted)
{
    if (wanted->rank == DEPUTY_OPEN) {
        *wanted = *found;
        return true;
    }
    int32_t missing = wanted->rank - found->rank;
    for (int32_t i = 0; i < wanted->rank; i++)
        if (wanted->dims[i] == DEPUTY_OPEN)
            wanted->dims[i] = i < missing ? 1 : found->dims[i - missing];
    deputy_shape a = without_ones(found), b = without_ones(wanted);
    return shape_equal(&a, &b);
}

static bool is_plain_integer(const deputy_tensor *t)
{
    return !type_is_float(t->type) && t->type != DEPUTY_COMPLEX64 && t->quantization.count == 0;
}

static bool is_real(const deputy_tensor *t)
{
    return type_is_float(t->type) && t->type != DEPUTY_COMPLEX64;
}

static bool same_values(const deputy_tensor *a, const void *in_a, const deputy_tensor *b,
                        const void *in_b)
{
    for (size_t i = 0, count = shape_elements(&a->shape); i < count; i++) {
        double x, y;
        tensor_read(a, in_a, i, 1, &x);
        tensor_read(b, in_b, i, 1, &y);
        if (x != y || fabs(x) > 0x1p53)
            return false;
    }
    return true;
}

/* Converts only where there is one meaning: between floats, or between integers that fit. */
static deputy_status fit_array(array *a, const deputy_tensor *input, deputy_buffer *out)
{
    char shape[SHAPE_TEXT_SIZE], found[SHAPE_TEXT_SIZE + 16];
    text_format(found, sizeof found, "%s%s", type_name(a->type),
                shape_format(&a->buffer.shape, shape));
    deputy_tensor from = {.type = a->type, .shape = a->buffer.shape}, to = *input;
    if (!fit_shape(&from.shape, &to.shape))
        return refuse(input, found, "save an array of that shape");
    if (from.type == to.type) {
        *out = (deputy_buffer){a->buffer.data, a->buffer.bytes, to.shape};
        a->buffer.data = NULL;
        return DEPUTY_OK;
    }
    bool integers = is_plain_integer(&from) && is_plain_integer(&to);
    if (!integers && !(is_real(&from) && is_real(&to)))
        return refuse(input, found,
                      to.quantization.count
                          ? "quantise it with the scale that `deputy inspect` shows"
                          : "save an array of that type");
    TRY(create_like(&to, out));
    tensor_convert(&from, a->buffer.data, &to, out->data);
    if (integers && !same_values(&from, a->buffer.data, &to, out->data))
        return refuse(input, found, "some of the values do not fit that type");
    return DEPUTY_OK;
}

static deputy_status parse_array(const void *data, size_t bytes, bool archive,
                                 const input_request *r, deputy_buffer *out)
{
    array a;
    npz_choice choice = {r->tensor->name, r->position, r->shares_file, file_limit(r->tensor)};
    TRY(archive ? npz_parse(data, bytes, choice, &a) : npy_parse(data, bytes, &a));
    deputy_status status = fit_array(&a, r->tensor, out);
    free(a.buffer.data);
    return status;
}

/* ---- Images ---- */

/* Positions in a shape; `channel` is -1 where there is no such axis. */
typedef struct layout {
    int32_t rank, height, width, channel;
} layout;

static const layout *find_layout(const deputy_shape *shape, int *out_channels)
{
    static const layout layouts[] = {
        {4, 1, 2, 3}, {4, 2, 3, 1}, {3, 0, 1, 2}, {3, 1, 2, 0}, {3, 1, 2, -1}, {2, 0, 1, -1},
    };
    static const int likeliest_first[] = {3, 1, 4};
    for (size_t i = 0; i < COUNT_OF(likeliest_first); i++) {
        *out_channels = likeliest_first[i];
        for (const layout *l = layouts; l < layouts + COUNT_OF(layouts); l++) {
            if (l->rank != shape->rank)
                continue;
            int64_t height = shape->dims[l->height], width = shape->dims[l->width];
            /* An open first axis of two is a batch of vectors. */
            bool tall = height > 1 || (height == DEPUTY_OPEN && l->rank > 2);
            if ((l->channel < 0 ? 1 : shape->dims[l->channel]) == *out_channels && tall &&
                (width > 1 || width == DEPUTY_OPEN))
                return l;
        }
    }
    return NULL;
}

/* Fills in the defaults. They give an 8-bit input the pixels as they are, unquantised. */
static pixel_scale choose_scale(pixel_scale scale, deputy_tensor *t)
{
    bool has_mean = !isnan(scale.mean.rgb[0]), has_std = !isnan(scale.std.rgb[0]);
    double mean = 0, std = 1;
    if (!has_mean && !has_std && (type_bits(t->type) == 8 || is_plain_integer(t))) {
        t->quantization.count = 0;
        mean = t->type == DEPUTY_INT8 ? 128 : 0;
    } else if (!has_mean && !has_std) {
        mean = std = 127.5;
    }
    return (pixel_scale){has_mean ? scale.mean : (per_channel){{mean, mean, mean}},
                         has_std ? scale.std : (per_channel){{std, std, std}}};
}

static void write_pixels(const image *im, bool planar, pixel_scale scale, deputy_tensor t, void *to)
{
    scale = choose_scale(scale, &t);
    size_t area = (size_t)im->width * im->height, channels = (size_t)im->channels;
    size_t count = shape_elements(&t.shape);
    double values[256];
    for (size_t first = 0; first < count; first += COUNT_OF(values)) {
        size_t length = count - first < COUNT_OF(values) ? count - first : COUNT_OF(values);
        for (size_t i = 0; i < length; i++) {
            size_t at = (first + i) % (area * channels); /* A batch repeats the image. */
            size_t channel = planar ? at / area : at % channels;
            uint8_t pixel = im->pixels[planar ? at % area * channels + channel : at];
            values[i] = (pixel - scale.mean.rgb[channel % 3]) / scale.std.rgb[channel % 3];
        }
        tensor_write(&t, to, first, length, values);
    }
}

static deputy_status fit_image(image *im, const layout *l, const input_request *r,
                               deputy_buffer *out)
{
    deputy_tensor t = *r->tensor;
    int64_t *dims = t.shape.dims;
    for (int32_t i = 0; i < t.shape.rank; i++)
        if (dims[i] == DEPUTY_OPEN)
            dims[i] = i == l->height ? im->height : i == l->width ? im->width : 1;
    TRY(image_check_size(dims[l->width], dims[l->height]));
    TRY(image_resize(im, (int)dims[l->width], (int)dims[l->height]));
    TRY(create_like(&t, out));
    write_pixels(im, l->channel < l->height, r->scale, t, out->data);
    return DEPUTY_OK;
}

static deputy_status parse_image(const void *data, size_t bytes, const input_request *r,
                                 deputy_buffer *out)
{
    int channels = 0;
    const layout *l = find_layout(&r->tensor->shape, &channels);
    if (!l || r->tensor->type == DEPUTY_COMPLEX64)
        return refuse(r->tensor, "an image", "give it an .npy array");
    image im;
    deputy_status status = image_parse(data, bytes, channels, &im);
    if (status == DEPUTY_OK)
        status = fit_image(&im, l, r, out);
    free(im.pixels);
    return status;
}

/* ---- Sounds ---- */

static deputy_status fit_sound(const wav *w, const deputy_tensor *input, deputy_buffer *out)
{
    deputy_tensor t = *input;
    int32_t long_axes = 0;
    for (int32_t i = t.shape.rank - 1; i >= 0; i--) {
        if (t.shape.dims[i] == DEPUTY_OPEN)
            t.shape.dims[i] = long_axes ? 1 : (int64_t)w->frame_count;
        long_axes += t.shape.dims[i] != 1;
    }
    bool pcm = is_plain_integer(&t);
    if (long_axes != 1 || (pcm && t.type != DEPUTY_INT16) || t.type == DEPUTY_COMPLEX64)
        return refuse(input, "a sound", "that is no waveform, so give it an .npy array");
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (w->rate != USUAL_RATE && !atomic_flag_test_and_set(&said))
        log_line(DEPUTY_LOG_WARNING,
                 "a sound of %d Hz is used as it is; resample it if the model wants another rate",
                 w->rate);
    TRY(create_like(&t, out));
    for (size_t i = 0, count = shape_elements(&t.shape); i < count; i++) {
        double value = i < w->frame_count ? w->frames[i] * (pcm ? 32768 : 1) : 0;
        tensor_write(&t, out->data, i, 1, &value);
    }
    return DEPUTY_OK;
}

static deputy_status parse_sound(const void *data, size_t bytes, const deputy_tensor *input,
                                 deputy_buffer *out)
{
    size_t most = shape_is_open(&input->shape) ? MAX_TENSOR_BYTES / sizeof(double)
                                               : shape_elements(&input->shape);
    wav w;
    deputy_status status = wav_parse(data, bytes, most, &w);
    if (status == DEPUTY_OK)
        status = fit_sound(&w, input, out);
    free(w.frames);
    return status;
}

/* ---- Any of them ---- */

static deputy_status parse(const void *data, size_t bytes, const input_request *r,
                           deputy_buffer *out)
{
    content found = content_of(data, bytes);
    if (r->tensor->type == DEPUTY_TYPE_OTHER)
        return fail(DEPUTY_INVALID, "the input \"%.200s\" is not a tensor of numbers",
                    r->tensor->name);
    if (r->shares_file && found.kind != CONTENT_ZIP)
        return fail(DEPUTY_INVALID, "it holds one input, and the model has several; use an .npz, "
                                    "or a subfolder with a file for each input");
    switch (found.kind) {
    case CONTENT_NPY:
    case CONTENT_ZIP:
        return parse_array(data, bytes, found.kind == CONTENT_ZIP, r, out);
    case CONTENT_IMAGE:
        return parse_image(data, bytes, r, out);
    case CONTENT_WAV:
        return parse_sound(data, bytes, r->tensor, out);
    default:
        return content_refuse(found, "it", WANTED);
    }
}

deputy_status input_parse(const void *data, size_t bytes, const input_request *request,
                          deputy_buffer *out)
{
    *out = (deputy_buffer){0};
    deputy_status status = parse(data, bytes, request, out);
    if (status != DEPUTY_OK) {
        free(out->data);
        *out = (deputy_buffer){0};
    }
    return status;
}

deputy_status input_read(const char *path, const input_request *request, deputy_buffer *out)
{
    *out = (deputy_buffer){0};
    content found;
    TRY(content_of_file(path, &found));
    if (found.kind == CONTENT_OTHER || found.kind == CONTENT_UNREAD_MEDIA)
        return content_refuse(found, path, WANTED);
    void *data = NULL;
    size_t bytes = 0;
    TRY(file_read(path, file_limit(request->tensor), &data, &bytes));
    deputy_status status = input_parse(data, bytes, request, out);
    free(data);
    return status_context(status, "%s", path);
}
