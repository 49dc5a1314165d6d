/* The library's options, as far as the command needs them for its own work. */
#ifndef DEPUTY_CLI_SETTINGS_H
#define DEPUTY_CLI_SETTINGS_H

#include "files/input.h"

#include <deputy/deputy.h>

/* Text that is not set is NULL, and a number that is not set is NaN. */
typedef struct settings {
    pool pool;
    const char *backends, *config, *model_name, *report, *trace, *metrics;
    bool has_cache, plans_in_background;

    /* A session may change these, through a section of the config file for its model. */
    const char *samples;
    pixel_scale scale;
    double max_error, min_cosine, min_top1_agreement, max_accuracy_drop;
    const char *truth;
    int truth_offset;
    bool quantizes;
} settings;

/* Both destroy `in_force`. The first also sets the command's log level. */
MUST_CHECK deputy_status settings_read(settings *s, deputy_options *in_force);
MUST_CHECK deputy_status settings_follow_session(settings *s, deputy_options *in_force);

/* Finds an option by its key or its flag, in any case. */
bool settings_find_option(const char *name, deputy_option_info *out);

#endif
