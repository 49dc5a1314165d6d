#include "app/inference.h"

#include <stdlib.h>

deputy_status inference_run(inference *call)
{
    answer a;
    TRY(answer_open(&a, call->ports, call->inputs, call->outputs));
    *urgency_of_thread() = call->urgency;
    int number = 0;
    deputy_status status = versions_run(call->versions, &a, &number);
    *urgency_of_thread() = (urgency){0};
    call->version_number = status == DEPUTY_OK ? number : 0;
    /* A request's DEPUTY_TIMEOUT means that it has not finished. */
    return status == DEPUTY_TIMEOUT ? DEPUTY_FAILED : status;
}

void inference_close(inference *call)
{
    free(call->inputs);
    call->inputs = NULL;
}
