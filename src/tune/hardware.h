/* What a device's capabilities rule out. Each function gives its objection in `text`, or NULL. */
#ifndef DEPUTY_TUNE_HARDWARE_H
#define DEPUTY_TUNE_HARDWARE_H

#include "run/targets.h"

#define OBJECTION_SIZE 200

/* The capabilities as they apply to one group. Floats that the target quantises never reach it. */
deputy_capabilities hardware_for_group(const target_table *table, int t, const grouping *gs,
                                       uint32_t g);

const char *hardware_check_tensor(const deputy_capabilities *about, const deputy_tensor *tensor,
                                  char text[OBJECTION_SIZE]);
const char *hardware_check_group(const deputy_capabilities *about, const grouping *gs, uint32_t g,
                                 char text[OBJECTION_SIZE]);
/* Whether the group's output i stays between its own nodes. */
bool hardware_is_inner(const grouping *gs, uint32_t g, uint32_t i);

#endif
