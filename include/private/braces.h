/* glob() with alternatives in braces, which not every C library has. It is inline, since plug-ins
 * link nothing of the core. */
#ifndef DEPUTY_PRIVATE_BRACES_H
#define DEPUTY_PRIVATE_BRACES_H

#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Adds the matches of each alternative in turn to `found`, which starts zeroed and which the caller
 * gives to globfree. A NULL `wanted` matches nothing. Returns whether `found` has a path. */
static inline bool braces_glob(const char *wanted, glob_t *found)
{
    const char *open = wanted ? strchr(wanted, '{') : NULL, *close = open;
    for (int depth = 0; close && *close && (depth += (*close == '{') - (*close == '}'));)
        close++;
    if (!close || !*close) {
        if (wanted)
            glob(wanted, found->gl_pathc ? GLOB_APPEND : 0, NULL, found);
        return found->gl_pathc > 0;
    }
    int depth = 0;
    for (const char *first = open + 1, *at = first; at <= close; at++) {
        if (at < close && ((depth += (*at == '{') - (*at == '}')) || *at != ','))
            continue;
        char one[PATH_MAX];
        if (snprintf(one, sizeof one, "%.*s%.*s%s", (int)(open - wanted), wanted, (int)(at - first),
                     first, close + 1) < PATH_MAX)
            braces_glob(one, found);
        first = at + 1;
    }
    return found->gl_pathc > 0;
}

#endif
