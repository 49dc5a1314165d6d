#include "settings.h"

#include "journal/log.h"

#include <math.h>

/* The library has checked every value, so none of these can be malformed. */
static double number_in(const char *text)
{
    double value = NAN;
    return text && words_number(text, &value) ? value : NAN;
}

static per_channel channels_in(pool *p, const char *text)
{
    uint32_t count = 0;
    char **items = text ? words_split(p, text, &count) : NULL;
    per_channel found;
    for (size_t i = 0; i < COUNT_OF(found.rgb); i++)
        found.rgb[i] = items && count ? number_in(items[i % count]) : NAN;
    return found;
}

static const char *copy_of(settings *s, const deputy_options *in_force, const char *key)
{
    const char *value = deputy_options_get(in_force, key);
    return value ? pool_text(&s->pool, value) : NULL;
}

deputy_status settings_follow_session(settings *s, deputy_options *in_force)
{
    s->samples = copy_of(s, in_force, "samples");
    s->scale = (pixel_scale){channels_in(&s->pool, deputy_options_get(in_force, "mean")),
                             channels_in(&s->pool, deputy_options_get(in_force, "std"))};
    s->quantizes = words_equal(deputy_options_get(in_force, "quantize"), "int8");
    s->max_error = number_in(deputy_options_get(in_force, "max_error"));
    s->min_cosine = number_in(deputy_options_get(in_force, "min_cosine"));
    s->min_top1_agreement = number_in(deputy_options_get(in_force, "min_top1_agreement"));
    s->max_accuracy_drop = number_in(deputy_options_get(in_force, "max_accuracy_drop"));
    s->truth = copy_of(s, in_force, "truth");
    double offset = number_in(deputy_options_get(in_force, "truth_offset"));
    s->truth_offset = isnan(offset) ? 0 : (int)offset;
    deputy_options_destroy(in_force);
    return s->pool.failed ? fail_memory() : DEPUTY_OK;
}

deputy_status settings_read(settings *s, deputy_options *in_force)
{
    s->backends = copy_of(s, in_force, "backends");
    s->config = copy_of(s, in_force, "config");
    s->model_name = copy_of(s, in_force, "model_name");
    s->report = copy_of(s, in_force, "report");
    s->trace = copy_of(s, in_force, "trace");
    s->metrics = copy_of(s, in_force, "metrics");
    s->has_cache = !words_equal(deputy_options_get(in_force, "cache_dir"), "off");
    s->plans_in_background = words_equal(deputy_options_get(in_force, "planning"), "background");
    const char *level_name = copy_of(s, in_force, "log_level");
    TRY(settings_follow_session(s, in_force));
    int level = 0;
    TRY(words_choose(&s->pool, "off|error|warning|info|debug", level_name, &level));
    log_set_level((deputy_log_level)level);
    return DEPUTY_OK;
}

bool settings_find_option(const char *name, deputy_option_info *out)
{
    for (size_t i = 0; deputy_option_describe(i, out) == DEPUTY_OK; i++)
        if (words_equal(out->key, name))
            return true;
    return false;
}
