/* What happened in a session: events, counters, gauges and timed spans. Memory stays bounded.
 * Safe from any thread, and every function that records takes a NULL journal and does nothing. */
#ifndef DEPUTY_JOURNAL_JOURNAL_H
#define DEPUTY_JOURNAL_JOURNAL_H

#include "base/status.h"

#include <jansson.h>

typedef struct journal journal;

typedef enum counter {
    COUNTER_RUNS,         /* Calls of the model. */
    COUNTER_PLANNED_RUNS, /* Those in which a plan answered for at least one region. */
    COUNTER_FALLBACKS,
    COUNTER_COMPILES,
    COUNTER_LOADS, /* Compiled slices taken from the cache or a bundle. */
    COUNTER_MEASUREMENTS,
    COUNTER_BLAME_TRIALS,
    COUNTER_CHECKS, /* Calls compared with the standby before they returned. */
    COUNTER_SPOT_CHECKS,
    COUNTER_WORKER_RESTARTS,
    COUNTER_COPIED_BYTES,
    COUNTER_REMOTE_RUNS, /* Calls of a model that a server answered. */
    COUNTER_COUNT
} counter;

typedef enum gauge {
    GAUGE_SPOT_CHECK_ERROR,
    GAUGE_TEMPERATURE_C,
    GAUGE_MEMORY_BYTES,
    GAUGE_COUNT
} gauge;

/* Spans are kept only with `spans`, and call latencies only with `latencies`. */
MUST_CHECK deputy_status journal_create(bool spans, bool latencies, journal **out);
void journal_destroy(journal *j);

/* Records an event and logs it at `level`. `kind` is a literal, and `target` may be NULL. A repeat
 * of a recent event raises its count, and repeats of a kind are logged less and less often. */
void journal_event(journal *j, deputy_log_level level, const char *kind, const char *target,
                   const char *format, ...) DEPUTY_PRINTF(5, 6);
/* An event for a call that the standby had to answer, counted under its kind as well. */
void journal_fallback(journal *j, deputy_log_level level, const char *kind, const char *target,
                      const char *format, ...) DEPUTY_PRINTF(5, 6);
/* A "sensor" event, in the form that `sensors` takes. The user is the journal. */
void journal_sensor_warning(void *user, const char *text);

void journal_count(journal *j, counter which, int64_t amount);
void journal_gauge(journal *j, gauge which, double value);
int64_t journal_counter(const journal *j, counter which);

struct recent_calls *journal_recent_calls(journal *j); /* See journal/recent_calls.h. */

/* Whether anything is timed at all. Callers skip reading the clock when nothing is. */
bool journal_is_timing(const journal *j);
void journal_latency(journal *j, int64_t ns);

typedef struct span {
    const char *track;    /* A backend's name, "calls" or "tuner". Copied, like `name`. */
    const char *category; /* A literal: "call", "slice", "hand-over", "compile", "check"... */
    const char *name;
    int64_t start, end; /* Both come from clock_now(). */
    int64_t device_ns;  /* The device's own clock measured this, or it is 0. */
    bool simulated;     /* `device_ns` is not a real device's. */
} span;

void journal_span(journal *j, const span *s);

/* ---- Reading it ---- */

/* Events of one kind on one target. */
typedef struct topic {
    char kind[32], target[96];
} topic;

typedef struct kept_event {
    topic topic;
    char text[512];
    deputy_log_level level;
    int64_t count;
    int64_t first, last; /* The times of its first and latest repeats, since the journal began. */
} kept_event;

/* Gives a copy of the events, in order. The caller frees it. */
MUST_CHECK deputy_status journal_events(journal *j, kept_event **out, size_t *out_count);

#define MAX_TOPICS 96

typedef struct fallback_count {
    topic topic;
    int64_t count;
} fallback_count;

/* Gives the number of topics that have had a fallback. */
size_t journal_fallbacks(journal *j, fallback_count out[MAX_TOPICS]);

/* NaN until it has been set. */
double journal_gauge_value(const journal *j, gauge which);

#define LATENCY_BUCKETS 20

typedef struct latency_histogram {
    int64_t bounds_ns[LATENCY_BUCKETS]; /* Inclusive. The last is NEVER. */
    int64_t counts[LATENCY_BUCKETS];    /* The counts are not cumulative. */
    int64_t sum_ns;
} latency_histogram;

/* False if the journal keeps no latencies. */
bool journal_latencies(const journal *j, latency_histogram *out);

typedef struct kept_span {
    char track[32], name[80];
    const char *category;
    int64_t start, end; /* Since the journal began, like an event's times. */
    int64_t device_ns;
    uintptr_t thread; /* The one that recorded it. */
    bool simulated;
} kept_span;

/* The latest spans, in no order, and how many older ones have made room. The caller frees `out`. */
MUST_CHECK deputy_status journal_spans(journal *j, kept_span **out, size_t *out_count,
                                       uint64_t *out_dropped);

#endif
