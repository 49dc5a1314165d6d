/* Numbers, lists and keys as people type them. Nothing here depends on the locale. */
#ifndef DEPUTY_BASE_WORDS_H
#define DEPUTY_BASE_WORDS_H

#include "base/pool.h"
#include "base/status.h"

/* True if all of `text` is one finite decimal number. */
bool words_number(const char *text, double *out);

/* ASCII only, since strcasecmp does not match I with i in a Turkish locale. */
char words_lower(char c);
bool words_equal(const char *a, const char *b); /* Ignores case, and takes - for _. */

/* Cuts the white space off both ends, in place. */
char *words_trim(char *text);

/* Cuts off the next line, however it ends, and trims it. NULL after the last. */
char *words_next_line(char **rest);

/* The trimmed items of a comma-separated list, in which "\," is a comma. Empty items are dropped.
 * The array ends with NULL. NULL if out of memory. */
char **words_split(pool *p, const char *list, uint32_t *out_count);

/* Finds the word that someone meant: zero one of these, and offer it each candidate. */
typedef struct nearest {
    const char *word;
    size_t edits; /* Insertions, deletions, changes and swaps. */
} nearest;

void nearest_offer(nearest *n, const char *typed, const char *candidate);

/* The position of `value` among `choices`, which are written "a|b". */
MUST_CHECK deputy_status words_choose(pool *p, const char *choices, const char *value, int *out);

/* A number for each of R, G and B. */
typedef struct per_channel {
    double rgb[3];
} per_channel;

#endif
