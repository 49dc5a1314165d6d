#include "run/int8_offer.h"

#include <string.h>

#define USUAL_GAIN 2

static bool is_mode_for_int8(const deputy_capabilities *about, const deputy_mode *mode)
{
    for (const deputy_mode *m = about->modes; m < about->modes + about->mode_count; m++)
        if (m->precision == DEPUTY_PRECISION_INT8)
            return mode->precision == DEPUTY_PRECISION_INT8;
    return mode->precision == about->modes[0].precision &&
           (mode == about->modes || !(mode->flags & DEPUTY_MODE_QUANTIZED_ONLY));
}

static bool has_type(const deputy_capabilities *about, deputy_type type)
{
    return !about->types || about->types & UINT64_C(1) << type;
}

static bool says(const json_t *declared, const char *key, const char *word)
{
    const char *value = json_string_value(json_object_get(declared, key));
    return value && strcmp(value, word) == 0;
}

static int8_offer read_offer(const deputy_capabilities *about, deputy_format format,
                             const json_t *declared)
{
    bool is_processor = about->device_kind == DEPUTY_DEVICE_CPU;
    quantize_scheme scheme = {
        .is_unsigned = says(declared, "activations", "uint8") || !has_type(about, DEPUTY_INT8),
        .is_symmetric = json_is_true(json_object_get(declared, "symmetric")),
        .has_one_scale = says(declared, "weights", "per-tensor"),
        /* Most TFLite drivers date from when FULLY_CONNECTED could have only one. */
        .dense_has_one_scale = format == DEPUTY_TFLITE && !is_processor,
        .has_narrow_weights = json_integer_value(json_object_get(declared, "weight_bits")) == 7,
        .is_sparing = is_processor,
        .has_float_results = json_is_true(json_object_get(declared, "float_results")),
        .dense = says(declared, "dense", "weights")   ? DENSE_WEIGHTS
                 : says(declared, "dense", "dynamic") ? DENSE_DYNAMIC
                                                      : DENSE_STATIC,
    };
    double gain = json_number_value(json_object_get(declared, "gain"));
    return (int8_offer){scheme, gain > 0 ? gain : USUAL_GAIN};
}

bool int8_offer_read(const target_table *table, int t, int8_offer *out)
{
    const deputy_capabilities *about = target_capabilities(table, t);
    const deputy_mode *mode = target_mode(table, t);
    json_t *extension = json_loads(about->extension, 0, NULL);
    const json_t *declared = json_object_get(extension, "int8");
    /* A GPU computes a quantised model in floats, unless it says otherwise. */
    bool is_offered = declared ? json_is_object(declared)
                               : about->device_kind != DEPUTY_DEVICE_GPU ||
                                     mode->precision == DEPUTY_PRECISION_INT8;
    *out = read_offer(about, table->targets[t].format, declared);
    json_decref(extension);
    return is_offered && is_mode_for_int8(about, mode) &&
           (has_type(about, DEPUTY_INT8) || has_type(about, DEPUTY_UINT8));
}
