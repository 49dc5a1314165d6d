/* The config file (docs/options.md). */
#ifndef DEPUTY_OPTIONS_CONFIG_H
#define DEPUTY_OPTIONS_CONFIG_H

#include "options/options.h"

/* What the sections' conditions are tested against. Each may be NULL; for `device`, that means
 * this machine. */
typedef struct config_subject {
    const char *device, *model_name, *fingerprint;
} config_subject;

/* Gets each option in the file, already checked. Later ones override earlier ones. */
typedef deputy_status config_visitor(void *user, const char *key, const char *value, bool applies);

MUST_CHECK deputy_status config_load(const char *path, pool *p, const char **out_text);
/* `path` is where the text came from. */
MUST_CHECK deputy_status config_read(const char *path, const char *text,
                                     const config_subject *subject, config_visitor *visit,
                                     void *user);

#endif
