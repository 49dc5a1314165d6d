#include "hosts/onnxruntime/errors.h"

#include "base/status.h"
#include "base/text.h"

OrtStatus *errors_for_host(const OrtApi *api, deputy_status status)
{
    if (status == DEPUTY_OK)
        return NULL;
    /* Programs tell a run that they terminated from one that failed by the host's own words. */
    if (status == DEPUTY_CANCELLED)
        return api->CreateStatus(ORT_FAIL, ORT_TERMINATED);
    char text[MESSAGE_SIZE + 16];
    text_format(text, sizeof text, PROVIDER_NAME ": %s", status_message());
    return api->CreateStatus(status == DEPUTY_INVALID ? ORT_INVALID_ARGUMENT : ORT_FAIL, text);
}
