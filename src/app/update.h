/* Replacing a model while it serves. */
#ifndef DEPUTY_APP_UPDATE_H
#define DEPUTY_APP_UPDATE_H

#include "app/versions.h"

/* As deputy_model_update, with inputs that have been checked. One thread at a time. */
MUST_CHECK deputy_status update_versions(versions *all, const char *path,
                                         const deputy_options *changes, const deputy_buffer *inputs,
                                         int64_t deadline);

#endif
