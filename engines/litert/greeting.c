#include "litert/greeting.h"

#include <stdio.h>
#include <stdio_ext.h>

static char held[1024]; /* The stream's lock guards it. */

/* A stream that the application has given a buffer is left alone, since that could not be put back.
 * One without has room for at most a byte. */
bool greeting_hold(void)
{
    flockfile(stderr);
    if (__fbufsize(stderr) <= 1 && !__flbf(stderr) &&
        setvbuf(stderr, held, _IOFBF, sizeof held) == 0) {
        /* A stream that has been written to would let its next piece of text through. Any seek
         * makes it start afresh, and this one cannot move the file. */
        (void)fseek(stderr, -1, SEEK_SET);
        return true;
    }
    funlockfile(stderr);
    return false;
}

void greeting_drop(bool is_held)
{
    if (!is_held)
        return;
    __fpurge(stderr);
    setvbuf(stderr, NULL, _IONBF, 0);
    funlockfile(stderr);
}
