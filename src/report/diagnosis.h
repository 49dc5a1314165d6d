/* The file of `deputy doctor`, whose fields are in docs/troubleshooting.md. All that is added to it
 * is redacted first. */
#ifndef DEPUTY_REPORT_DIAGNOSIS_H
#define DEPUTY_REPORT_DIAGNOSIS_H

#include "backend/inventory.h"
#include "probe/conform.h"

#include <jansson.h>

typedef struct diagnosis diagnosis;

typedef enum checkup_outcome {
    CHECKUP_PASSED,
    CHECKUP_SKIPPED,
    CHECKUP_FAILED,
} checkup_outcome;

typedef struct checkup_result {
    const char *check;
    checkup_outcome outcome;
    char text[MESSAGE_SIZE];
    json_t *details; /* The findings of conformance or a session's report, or NULL. */
} checkup_result;

/* It starts with the facts of the system. `path` is borrowed. */
MUST_CHECK deputy_status diagnosis_create(const options *o, const char *path, diagnosis **out);
void diagnosis_destroy(diagnosis *d); /* NULL is allowed. */

MUST_CHECK deputy_status diagnosis_add_inventory(diagnosis *d, const inventory *all);
/* It takes the result's details. */
MUST_CHECK deputy_status diagnosis_add_result(diagnosis *d, const char *name,
                                              checkup_result *result);

/* Fills in the outcome, the text and the details. */
MUST_CHECK deputy_status diagnosis_of_conformance(const conformance *c, checkup_result *out);
/* For a session whose answers were right. It changes the result if a fault moved a node to cpu, or
 * if the backend did not serve. A backend that only lacks the ops is skipped. */
void diagnosis_of_session(const json_t *report, bool is_served, checkup_result *out);

/* Puts the file on the disk, so that it tells what was `running` if the machine then locks up. That
 * is NULL at the end. */
MUST_CHECK deputy_status diagnosis_save(diagnosis *d, const char *running);

#endif
