/* A line on a terminal that shows what a session's tuner is doing. There is one at a time. */
#ifndef DEPUTY_CLI_PROGRESS_H
#define DEPUTY_CLI_PROGRESS_H

#include <deputy/deputy.h>

void progress_start(deputy_session *session);
void progress_stop(void);

/* Shows a line of the caller's own in its place, until it is called with "". */
void progress_show(const char *line);

#endif
