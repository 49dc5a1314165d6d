/* The table of options. To add one: a field in `options`, a row in option_table.c and a line in
 * docs/options.md. Its flag, its variable, its help and its completions follow from the row. */
#ifndef DEPUTY_OPTIONS_OPTION_TABLE_H
#define DEPUTY_OPTIONS_OPTION_TABLE_H

#include "base/hash.h"
#include "base/words.h"
#include "options/options.h"

typedef enum option_kind {
    OPTION_SWITCH,   /* bool */
    OPTION_CHOICE,   /* An enum, whose values are in the order of the row's `values`. */
    OPTION_INTEGER,  /* int */
    OPTION_NUMBER,   /* double */
    OPTION_CHANNELS, /* per_channel */
    OPTION_TEXT,     /* const char *, like the next two */
    OPTION_PATH,     /* Made absolute, so that it outlasts a change of working directory. */
    OPTION_LIBRARY,  /* A path, or a bare name for the loader. */
    OPTION_BACKENDS, /* These three are lists, and fill in fields of their own. */
    OPTION_PINS,
    OPTION_PATTERNS,
} option_kind;

/* What a change to an option means for a running session. */
typedef enum option_effect {
    NEEDS_RELOAD, /* It shaped the session's regions, workers or files, so it cannot change. */
    IS_LIVE,
    IS_AIM, /* It is live, and says what a plan is for, so a change replaces a bundle's plan. */
} option_effect;

/* Which stored entries are made again when the option's value changes. */
typedef enum option_keying {
    KEYS_NOTHING, /* Or the tuner keys on its effect, as for `threads`, `policy` and `pin`. */
    KEYS_PLAN,
    KEYS_FINDINGS, /* And so the plan, which is made from them. */
} option_keying;

typedef struct option_row {
    const char *key;
    size_t offset; /* Of its field in `options`. */
    option_kind kind;
    const char *values; /* "a|b" for a choice; otherwise what the help calls the value. */
    const char *help;
    double least, most;  /* For numbers. A `least` of DBL_MIN means "above 0". */
    const char *initial; /* The default, or NULL. */
    option_effect effect;
    option_keying keying;
    bool allows_aside; /* Otherwise any value but the default keeps Deputy from stepping aside. */
} option_row;

extern const option_row option_rows[];
extern const size_t option_row_count;

const option_row *option_find(const char *key); /* In any case; NULL if there is none. */
nearest option_nearest(const char *key);

/* Covers the value that the row has in `o`. */
hash option_hash(const option_row *row, const options *o);

/* Whether the value is a path that needs a folder before it. */
bool option_path_is_relative(const option_row *row, const char *value);

/* Puts a value in `o`. An empty one stands for the default. */
MUST_CHECK deputy_status option_apply(const option_row *row, const char *value, options *o);
/* Checks one key, which may be NAME.KEY, and its value. */
MUST_CHECK deputy_status option_check(const char *key, const char *value);

/* For patterns and backend specs. What they fill in lasts as long as `p`. */
MUST_CHECK deputy_status patterns_parse(pool *p, const char *list, bool pins, const pattern **out,
                                        uint32_t *out_count);
MUST_CHECK deputy_status specs_parse(pool *p, const char *list, const backend_spec **out,
                                     uint32_t *out_count);
/* How much of `text` could be a backend's name or kind. */
size_t spec_name_length(const char *text);

#endif
