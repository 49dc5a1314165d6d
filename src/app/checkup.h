/* Uses one backend as an application would, through deputy.h, with generated models. Every answer
 * is compared with that of the host alone. */
#ifndef DEPUTY_APP_CHECKUP_H
#define DEPUTY_APP_CHECKUP_H

#include "report/diagnosis.h"

typedef struct checkup {
    const deputy_options
        *given; /* They name this backend alone, and put all that it takes on it. */
    bool is_cpu;
    int64_t patience_ns; /* For tuning, and for a plan to serve again. */
    deputy_format format;
    deputy_type type;
} checkup;

/* Each sets the result's outcome and text, and gives a session's report as its details. They return
 * DEPUTY_TIMEOUT if patience ran out, and a failure is no more than a result. */

/* A model is tuned, and served by the backend. */
deputy_status checkup_model(const checkup *c, checkup_result *out);
/* So is another with the same shapes and other answers, while the first goes on serving. */
deputy_status checkup_second_model(const checkup *c, checkup_result *out);
/* The worker is killed while calls go on, and the backend comes back. */
deputy_status checkup_crash(const checkup *c, checkup_result *out);

#endif
