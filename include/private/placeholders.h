/* What a vendor's option may say of the slice that it is used for. It is inline, since plug-ins
 * link nothing of the core. */
#ifndef DEPUTY_PRIVATE_PLACEHOLDERS_H
#define DEPUTY_PRIVATE_PLACEHOLDERS_H

#include <deputy/backend.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PLACEHOLDER_KEY "{slice}"
#define PLACEHOLDER_THREADS "{threads}"

/* Makes a value name a cache for each slice, unless it does already or is empty. Append it. */
static inline const char *placeholders_key_suffix(const char *value)
{
    return !value[0] || strstr(value, PLACEHOLDER_KEY) ? "" : "." PLACEHOLDER_KEY;
}

/* The value for this slice, whose graph may be NULL. The caller frees it. NULL without memory. */
static inline char *placeholders_fill(const deputy_core *services, const char *value,
                                      const deputy_slice *slice)
{
    char key[DEPUTY_KEY_SIZE] = "none", *filled = NULL;
    if (slice->graph && strstr(value, PLACEHOLDER_KEY))
        services->graph_key(slice->graph, key);
    size_t bytes = 0;
    FILE *stream = open_memstream(&filled, &bytes);
    if (!stream)
        return NULL;
    while (*value) {
        if (strncmp(value, PLACEHOLDER_KEY, strlen(PLACEHOLDER_KEY)) == 0) {
            fputs(key, stream);
            value += strlen(PLACEHOLDER_KEY);
        } else if (strncmp(value, PLACEHOLDER_THREADS, strlen(PLACEHOLDER_THREADS)) == 0) {
            fprintf(stream, "%d", slice->threads > 0 ? slice->threads : 1);
            value += strlen(PLACEHOLDER_THREADS);
        } else {
            fputc(*value++, stream);
        }
    }
    if (fclose(stream) == 0)
        return filled;
    free(filled);
    return NULL;
}

#endif
