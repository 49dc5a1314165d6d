/* The two functions by which a host loads Deputy as an external delegate. */
#include "base/text.h"
#include "hosts/litert/delegate.h"
#include "journal/log.h"

static deputy_status create(char **keys, char **values, size_t count, TfLiteDelegate **out)
{
    static const session_host host = {.format = DEPUTY_TFLITE, .name = "LiteRT"};
    deputy_options *given = NULL;
    session *s = NULL;
    deputy_status status = given_create(&given);
    for (size_t i = 0; i < count && status == DEPUTY_OK; i++)
        status = given_set(given, keys[i], values[i], false);
    if (status == DEPUTY_OK)
        status = session_create(given, &host, &s);
    if (status == DEPUTY_OK)
        status = delegate_create(s, DELEGATE_PROGRAMS_MODEL, out);
    session_release(s);
    given_destroy(given);
    return status;
}

TfLiteDelegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                              void (*report)(const char *message))
{
    TfLiteDelegate *created = NULL;
    if (create(keys, values, count, &created) == DEPUTY_OK)
        return created;
    /* Python's host loses a message that is not valid UTF-8. */
    char message[MESSAGE_SIZE];
    text_escape(message, sizeof message, status_message());
    if (report)
        report(message);
    else
        log_line(DEPUTY_LOG_ERROR, "%s", status_message());
    return NULL;
}

void tflite_plugin_destroy_delegate(TfLiteDelegate *delegate)
{
    delegate_destroy(delegate);
}
