/* Whether two inputs are too alike to teach a quantiser anything between them, as two frames from a
 * camera that sees nothing move are. */
#ifndef DEPUTY_FILES_LIKENESS_H
#define DEPUTY_FILES_LIKENESS_H

#include <deputy/types.h>

#define LEAST_UNLIKE_SAMPLES 8 /* To calibrate on some, and to judge on the others. */

bool likeness_holds(deputy_type type, const deputy_buffer *a, const deputy_buffer *b);
/* Whether each input repeats one value throughout. Single values do not count. */
bool likeness_is_constant(const deputy_buffer *inputs, uint32_t count);

#endif
