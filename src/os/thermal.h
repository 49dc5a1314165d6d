/* How near the whole device is to being throttled. Safe from any thread. */
#ifndef DEPUTY_OS_THERMAL_H
#define DEPUTY_OS_THERMAL_H

#include "base/status.h"

/* Higher is hotter, and at 1 the system throttles severely. It is the pushed reading, or else the
 * platform's, or else NaN. */
double thermal_headroom(void);
/* The reading holds for the whole process, and NaN takes it back. */
MUST_CHECK deputy_status thermal_push_headroom(double headroom);

#endif
