/* A LiteRT library writes a line to stderr when it creates its first XNNPACK delegate, at any log
 * level. The application has not asked for the standby's, so it should not see that line. */
#ifndef DEPUTY_LITERT_GREETING_H
#define DEPUTY_LITERT_GREETING_H

#include <stdbool.h>

/* What this thread writes to stderr between the two is dropped, while other threads' writes wait.
 * The second takes the result of the first. */
bool greeting_hold(void);
void greeting_drop(bool is_held);

#endif
