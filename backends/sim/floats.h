/* Tells the floats that a device would have to compute from those that only spell out integers. */
#ifndef DEPUTY_SIM_FLOATS_H
#define DEPUTY_SIM_FLOATS_H

#include "rules.h"

/* False for a conversion, for a node on constants, and for an op that a QDQ model wraps. */
bool floats_are_computed(const subject *s);

#endif
