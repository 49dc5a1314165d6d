/* Log lines go to stderr or logcat, or to the application's callback. Safe from any thread. */
#ifndef DEPUTY_JOURNAL_LOG_H
#define DEPUTY_JOURNAL_LOG_H

#include <deputy/types.h>

typedef void log_sink(void *user, deputy_log_level level, const char *line);

/* Both hold for the whole process. The level starts as DEPUTY_LOG_WARNING. */
void log_set_level(deputy_log_level level);
void log_set_sink(log_sink *sink, void *user);

deputy_log_level log_level(void);

const char *log_label(deputy_log_level level); /* "warning: " */

/* Always one line: control characters and invalid UTF-8 are escaped. */
void log_line(deputy_log_level level, const char *format, ...) DEPUTY_PRINTF(2, 3);

/* Between these two, which nest, the thread's lines are kept back. That is for code which holds a
 * lock that calls need, since a callback or a full pipe may take any time. */
void log_defer(void);
void log_resume(void);

#endif
