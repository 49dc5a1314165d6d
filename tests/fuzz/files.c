/* The files that users offer as inputs, models, labels and ground truth. */
#include "fuzz.h"

#include "files/content.h"
#include "files/image.h"
#include "files/input.h"
#include "files/labels.h"
#include "files/model_file.h"
#include "files/truth.h"
#include "graph/tensor.h"

#include <math.h>
#include <string.h>

#include <stb/stb_image.h>

void fuzz_input_file(fuzz_input in)
{
    static const deputy_tensor inputs[] = {
        {.name = "x", .type = DEPUTY_FLOAT32, .shape = {4, {1, 2, 3, 4}}},
        {.name = "x", .type = DEPUTY_INT32, .shape = {.rank = DEPUTY_OPEN}},
        {.name = "y", .type = DEPUTY_INT16, .shape = {2, {DEPUTY_OPEN, DEPUTY_OPEN}}},
        {.name = "y", .type = DEPUTY_FLOAT16, .shape = {4, {1, 3, DEPUTY_OPEN, DEPUTY_OPEN}}},
    };
    if (content_of(in.data, in.bytes).kind == CONTENT_IMAGE && in.data[0] != 'P')
        return; /* Left to fuzz_image. */
    for (const deputy_tensor *t = inputs; t < inputs + COUNT_OF(inputs); t++) {
        input_request request = {.tensor = t, .scale = {{{NAN}}, {{NAN}}}};
        deputy_buffer got;
        if (succeeds(input_parse(in.data, in.bytes, &request, &got)))
            HOLDS(!shape_is_open(&got.shape) && got.bytes == shape_bytes(t->type, &got.shape));
        free(got.data);
    }
}

void fuzz_image(fuzz_input in)
{
    int width = 0, height = 0;
    if (stbi_info_from_memory(in.data, (int)in.bytes, &width, &height, NULL) &&
        llabs((long long)width * height) > 1 << 16)
        return; /* It would only be slow. */
    image im;
    if (succeeds(image_parse(in.data, in.bytes, 3, &im)))
        HOLDS(im.channels == 3 && succeeds(image_resize(&im, 5, 4)));
    free(im.pixels);
    succeeds(image_parse_mask(in.text, in.bytes, &im));
    free(im.pixels);
}

void fuzz_exif(fuzz_input in)
{
    int orientation = exif_orientation(in.data, in.bytes);
    HOLDS(orientation >= 1 && orientation <= 8);
}

void fuzz_model_file(fuzz_input in)
{
    deputy_format format;
    succeeds(model_file_recognize("model", in.data, in.bytes, &format));
}

/* The first byte gives the number of classes. */
void fuzz_labels(fuzz_input in)
{
    if (in.bytes == 0)
        return;
    pool p = {0};
    const char **names = NULL;
    size_t count = in.data[0] % 16 + 1;
    if (succeeds(labels_parse(&p, in.text + 1, count, in.data[0] & 16, &names)))
        for (size_t i = 0; i < count; i++)
            HOLDS(!names[i] || (names[i][0] && !strpbrk(names[i], "\r\n")));
    pool_free(&p);
}

void fuzz_truth(fuzz_input in)
{
    pool p = {0};
    truth t;
    if (succeeds(truth_parse(&p, in.text, &t)))
        for (size_t i = 0; i < t.count; i++)
            HOLDS(strlen(t.rows[i].name) > 1000 || truth_find(&t, t.rows[i].name) == &t.rows[i]);
    pool_free(&p);
}
