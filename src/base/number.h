/* Figures as JSON. */
#ifndef DEPUTY_BASE_NUMBER_H
#define DEPUTY_BASE_NUMBER_H

#include <jansson.h>

/* Gives a JSON number, or null for NaN and infinity, which stand for "not known". */
json_t *number_json(double value);

#endif
