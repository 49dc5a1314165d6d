#include "base/words.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COMPARED 48

bool words_number(const char *text, double *out)
{
    if (!text[0] || text[strspn(text, "0123456789+-.eE")])
        return false;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    locale_t before = uselocale(plain);
    char *end = NULL;
    *out = strtod(text, &end);
    uselocale(before);
    freelocale(plain);
    return !*end && isfinite(*out);
}

char words_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

static bool same_letter(char a, char b)
{
    return words_lower(a == '-' ? '_' : a) == words_lower(b == '-' ? '_' : b);
}

bool words_equal(const char *a, const char *b)
{
    for (; *a && same_letter(*a, *b); a++)
        b++;
    return !*a && !*b;
}

char *words_trim(char *text)
{
    static const char space[] = " \t\r\n";
    text += strspn(text, space);
    for (size_t end = strlen(text); end > 0 && strchr(space, text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

char *words_next_line(char **rest)
{
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    if (!*line)
        return NULL;
    *rest = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return words_trim(line);
}

char **words_split(pool *p, const char *list, uint32_t *out_count)
{
    size_t most = 2;
    for (const char *c = list; *c; c++)
        most += *c == ',';
    char **items = POOL_NEW(p, char *, most);
    char *next = pool_array(p, strlen(list) + 1, 1);
    *out_count = 0;
    if (!items || !next)
        return NULL;
    for (const char *c = list; *c; c += *c == ',') {
        char *item = next;
        for (; *c && *c != ','; c++) {
            c += c[0] == '\\' && c[1] == ',';
            *next++ = *c;
        }
        next++;
        item = words_trim(item);
        if (*item)
            items[(*out_count)++] = item;
    }
    return items;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t count_edits(const char *a, const char *b)
{
    size_t rows = strnlen(a, MAX_COMPARED), columns = strnlen(b, MAX_COMPARED);
    uint8_t edits[MAX_COMPARED + 1][MAX_COMPARED + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best = least(least(edits[i - 1][j], edits[i][j - 1]) + 1,
                             edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = least(best, edits[i - 2][j - 2] + 1U);
            edits[i][j] = (uint8_t)best;
        }
    }
    return edits[rows][columns];
}

void nearest_offer(nearest *n, const char *typed, const char *candidate)
{
    size_t edits = count_edits(typed, candidate);
    /* A word that was cut short or drawn out is nearer than its length suggests. */
    bool long_enough = strnlen(typed, 4) == 4 && strnlen(candidate, 4) == 4;
    if (long_enough && (strstr(candidate, typed) || strstr(typed, candidate)))
        edits = least(edits, 3);
    if (!n->word || edits < n->edits)
        *n = (nearest){candidate, edits};
}

deputy_status words_choose(pool *p, const char *choices, const char *value, int *out)
{
    char *words = pool_text(p, choices), *rest = NULL;
    if (!words)
        return fail_memory();
    nearest meant = {0};
    *out = 0;
    for (char *word = strtok_r(words, "|", &rest); word; word = strtok_r(NULL, "|", &rest)) {
        if (words_equal(word, value))
            return DEPUTY_OK;
        nearest_offer(&meant, value, word);
        ++*out;
    }
    if (meant.word && meant.edits <= 2 && meant.edits < strlen(meant.word) / 2)
        return fail(DEPUTY_INVALID, "\"%.80s\" is not one of %s; did you mean %s?", value, choices,
                    meant.word);
    return fail(DEPUTY_INVALID, "\"%.80s\" is not one of %s", value, choices);
}
