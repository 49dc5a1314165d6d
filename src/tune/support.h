/* The first two filters: what a device's capabilities rule out, and what its backend refuses. */
#ifndef DEPUTY_TUNE_SUPPORT_H
#define DEPUTY_TUNE_SUPPORT_H

#include "tune/trials.h"

MUST_CHECK deputy_status support_ask(trials *t, findings *f, int target_number);

#endif
