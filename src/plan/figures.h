/* What a group, a slice or a plan costs. A figure that is not known is NaN. */
#ifndef DEPUTY_PLAN_FIGURES_H
#define DEPUTY_PLAN_FIGURES_H

#include <math.h>

#define MEGABYTE 1048576.0

typedef struct figures {
    double ns;
    double power_mw;
    double memory_bytes;
} figures;

#define NO_FIGURES ((figures){NAN, NAN, NAN})

#endif
