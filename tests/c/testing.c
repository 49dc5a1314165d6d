#include "testing.h"

#include <stdlib.h>
#include <string.h>

void stop_test(const char *file, int line)
{
    _fail(file, line);
    abort();
}

/* A build that was given the engines must find them, so there nothing skips. */
static bool lacks_engine(deputy_status status)
{
    const char *message = status_message();
    bool lacks = !HAS_ENGINES && status == DEPUTY_UNAVAILABLE &&
                 (strstr(message, "cannot load libLiteRt.so") ||
                  strstr(message, "cannot load libonnxruntime.so"));
    if (lacks)
        print_message("Skipped: %s\n", message);
    return lacks;
}

int engine_set_up(deputy_status opened)
{
    if (lacks_engine(opened))
        exit(SKIPPED_STATUS);
    return opened != DEPUTY_OK;
}

void expect_status(deputy_status got, deputy_status wanted, const char *text, const char *file,
                   int line)
{
    if (got == wanted && strstr(status_message(), text))
        return;
    if (lacks_engine(got))
        skip();
    print_error("wanted %s \"%s\", got %s \"%s\"\n", status_name(wanted), text, status_name(got),
                got == DEPUTY_OK ? "" : status_message());
    stop_test(file, line);
}
