/* Whether a backend takes slices that Deputy has quantised, and in what scheme. It may say so in
 * its capabilities' extension, as docs/quantization.md describes. */
#ifndef DEPUTY_RUN_INT8_OFFER_H
#define DEPUTY_RUN_INT8_OFFER_H

#include "rewrite/quantize/quantizer.h"
#include "run/targets.h"

typedef struct int8_offer {
    quantize_scheme scheme;
    double gain; /* About how many times faster a weighted layer then runs, for advice. */
} int8_offer;

/* For a plain target. False if its mode is not the one for int8, or if there is none. */
bool int8_offer_read(const target_table *table, int t, int8_offer *out);

#endif
