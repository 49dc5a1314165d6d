#include "journal/journal.h"

#include "base/clock.h"
#include "base/text.h"
#include "journal/log.h"
#include "journal/recent_calls.h"
#include "os/system.h"

#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_EVENTS 256
#define FIRST_EVENTS 64  /* These never make room: the first fault usually explains the rest. */
#define RECENT_EVENTS 16 /* How far back a repeat is looked for. */
#define ALWAYS_LOGGED 8  /* So many distinct events of a topic are each logged. */
#define QUIET_SPELL (600 * SECOND)
#define CALL_SPANS 16384
#define RARE_SPANS 4096

typedef struct tally {
    topic topic;
    int64_t events, fallbacks, last;
} tally;

typedef struct ring {
    kept_span *spans;
    size_t capacity;
    uint64_t written;
} ring;

struct journal {
    _Atomic int64_t counters[COUNTER_COUNT];
    _Atomic int64_t buckets[LATENCY_BUCKETS], latency_sum;
    _Atomic double gauges[GAUGE_COUNT];
    recent_calls recent;
    bool keeps_spans, keeps_latencies;
    int64_t began;

    atomic_uint lock_renewed, lock_usable; /* Values of system_fork_count(). */
    pthread_mutex_t lock;                  /* Guards the rest. */
    ring call_spans, rare_spans;           /* With two rings, calls never push out compilations. */
    size_t event_count, tally_count;
    tally tallies[MAX_TOPICS];
    kept_event events[MAX_EVENTS];
};

static const int64_t bucket_bounds_us[LATENCY_BUCKETS - 1] = {
    10,    25,    50,     100,    250,    500,     1000,    2500,    5000,    10000,
    25000, 50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000};

/* A forked child may have inherited the lock from a thread that it does not have. */
static void lock(journal *j)
{
    unsigned forks = system_fork_count();
    if (j->lock_usable != forks && atomic_exchange(&j->lock_renewed, forks) != forks) {
        pthread_mutex_init(&j->lock, NULL);
        j->lock_usable = forks;
    }
    while (j->lock_usable != forks)
        sched_yield();
    pthread_mutex_lock(&j->lock);
}

static void unlock(journal *j)
{
    pthread_mutex_unlock(&j->lock);
}

deputy_status journal_create(bool spans, bool latencies, journal **out)
{
    *out = NULL;
    journal *j = calloc(1, sizeof *j);
    if (!j)
        return fail_memory();
    pthread_mutex_init(&j->lock, NULL);
    j->lock_renewed = j->lock_usable = system_fork_count();
    j->keeps_spans = spans;
    j->keeps_latencies = latencies;
    j->began = clock_now();
    for (int i = 0; i < GAUGE_COUNT; i++)
        j->gauges[i] = NAN;
    if (spans) {
        j->call_spans = (ring){calloc(CALL_SPANS, sizeof(kept_span)), CALL_SPANS, 0};
        j->rare_spans = (ring){calloc(RARE_SPANS, sizeof(kept_span)), RARE_SPANS, 0};
        if (!j->call_spans.spans || !j->rare_spans.spans) {
            journal_destroy(j);
            return fail_memory();
        }
    }
    *out = j;
    return DEPUTY_OK;
}

void journal_destroy(journal *j)
{
    if (!j)
        return;
    if (j->lock_usable == system_fork_count())
        pthread_mutex_destroy(&j->lock);
    free(j->call_spans.spans);
    free(j->rare_spans.spans);
    free(j);
}

static void copy_text(char *out, size_t size, const char *text)
{
    size_t length = text ? strnlen(text, size - 1) : 0;
    if (length > 0)
        memcpy(out, text, length);
    out[length] = '\0';
}

static bool same_topic(const topic *a, const topic *b)
{
    return strcmp(a->kind, b->kind) == 0 && strcmp(a->target, b->target) == 0;
}

/* Once the table is full, its last row stands for every further topic. */
static tally *find_tally(journal *j, const topic *wanted)
{
    for (size_t i = 0; i < j->tally_count; i++)
        if (same_topic(&j->tallies[i].topic, wanted))
            return &j->tallies[i];
    if (j->tally_count < MAX_TOPICS) {
        bool last = j->tally_count == MAX_TOPICS - 1;
        j->tallies[j->tally_count++].topic = last ? (topic){.kind = "other"} : *wanted;
    }
    return &j->tallies[j->tally_count - 1];
}

/* Returns whether `e` is new, rather than a repeat. */
static bool keep_event(journal *j, const kept_event *e)
{
    for (size_t back = 1; back <= RECENT_EVENTS && back <= j->event_count; back++) {
        kept_event *old = &j->events[j->event_count - back];
        if (same_topic(&old->topic, &e->topic) && strcmp(old->text, e->text) == 0) {
            old->count++;
            old->last = e->last;
            return false;
        }
    }
    if (j->event_count == MAX_EVENTS) {
        j->event_count--;
        memmove(&j->events[FIRST_EVENTS], &j->events[FIRST_EVENTS + 1],
                (j->event_count - FIRST_EVENTS) * sizeof(kept_event));
    }
    j->events[j->event_count++] = *e;
    return true;
}

static void record(journal *j, deputy_log_level level, bool fallback, const char *kind,
                   const char *target, const char *format, va_list arguments)
{
    kept_event e = {.level = level, .count = 1};
    copy_text(e.topic.kind, sizeof e.topic.kind, kind);
    copy_text(e.topic.target, sizeof e.topic.target, target);
    vsnprintf(e.text, sizeof e.text, format, arguments);

    lock(j);
    e.first = e.last = clock_now() - j->began;
    bool is_new = keep_event(j, &e);
    tally *t = find_tally(j, &e.topic);
    int64_t seen = ++t->events;
    bool logged = (is_new && seen <= ALWAYS_LOGGED) || (seen & (seen - 1)) == 0 ||
                  e.last - t->last > QUIET_SPELL;
    t->fallbacks += fallback;
    t->last = e.last;
    unlock(j);

    if (!logged)
        return;
    char repeats[80] = "";
    if (!is_new || seen > ALWAYS_LOGGED)
        text_format(repeats, sizeof repeats, " (%" PRId64 " %s events so far)", seen, e.topic.kind);
    log_line(level, "%s%s%s%s", e.topic.target, e.topic.target[0] ? ": " : "", e.text, repeats);
}

void journal_event(journal *j, deputy_log_level level, const char *kind, const char *target,
                   const char *format, ...)
{
    if (!j)
        return;
    va_list arguments;
    va_start(arguments, format);
    record(j, level, false, kind, target, format, arguments);
    va_end(arguments);
}

void journal_fallback(journal *j, deputy_log_level level, const char *kind, const char *target,
                      const char *format, ...)
{
    if (!j)
        return;
    journal_count(j, COUNTER_FALLBACKS, 1);
    va_list arguments;
    va_start(arguments, format);
    record(j, level, true, kind, target, format, arguments);
    va_end(arguments);
}

void journal_sensor_warning(void *user, const char *text)
{
    journal_event(user, DEPUTY_LOG_WARNING, "sensor", NULL, "%s", text);
}

void journal_count(journal *j, counter which, int64_t amount)
{
    if (j)
        atomic_fetch_add_explicit(&j->counters[which], amount, memory_order_relaxed);
}

int64_t journal_counter(const journal *j, counter which)
{
    return j ? j->counters[which] : 0;
}

void journal_gauge(journal *j, gauge which, double value)
{
    if (j)
        atomic_store_explicit(&j->gauges[which], value, memory_order_relaxed);
}

double journal_gauge_value(const journal *j, gauge which)
{
    return j->gauges[which];
}

recent_calls *journal_recent_calls(journal *j)
{
    return &j->recent;
}

bool journal_is_timing(const journal *j)
{
    return j && (j->keeps_spans || j->keeps_latencies);
}

void journal_latency(journal *j, int64_t ns)
{
    if (!j || !j->keeps_latencies)
        return;
    size_t bucket = 0;
    while (bucket < COUNT_OF(bucket_bounds_us) && ns > bucket_bounds_us[bucket] * MICROSECOND)
        bucket++;
    atomic_fetch_add_explicit(&j->buckets[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&j->latency_sum, ns, memory_order_relaxed);
}

bool journal_latencies(const journal *j, latency_histogram *out)
{
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        out->bounds_ns[i] = i < LATENCY_BUCKETS - 1 ? bucket_bounds_us[i] * MICROSECOND : NEVER;
        out->counts[i] = j->buckets[i];
    }
    out->sum_ns = j->latency_sum;
    return j->keeps_latencies;
}

static bool comes_with_every_call(const char *category)
{
    return strcmp(category, "call") == 0 || strcmp(category, "slice") == 0 ||
           strcmp(category, "hand-over") == 0 || strcmp(category, "scan") == 0;
}

void journal_span(journal *j, const span *s)
{
    if (!j || !j->keeps_spans)
        return;
    kept_span kept = {.category = s->category,
                      .start = s->start - j->began,
                      .end = (s->end > s->start ? s->end : s->start) - j->began,
                      .device_ns = s->device_ns,
                      .thread = (uintptr_t)pthread_self(),
                      .simulated = s->simulated};
    copy_text(kept.track, sizeof kept.track, s->track);
    copy_text(kept.name, sizeof kept.name, s->name);
    ring *r = comes_with_every_call(s->category) ? &j->call_spans : &j->rare_spans;
    lock(j);
    r->spans[r->written % r->capacity] = kept;
    r->written++;
    unlock(j);
}

static size_t copy_ring(const ring *r, kept_span *out)
{
    size_t count = r->written < r->capacity ? (size_t)r->written : r->capacity;
    memcpy(out, r->spans, count * sizeof *out);
    return count;
}

deputy_status journal_spans(journal *j, kept_span **out, size_t *out_count, uint64_t *out_dropped)
{
    *out = NULL;
    *out_count = 0;
    *out_dropped = 0;
    if (!j->keeps_spans)
        return DEPUTY_OK;
    kept_span *spans = malloc((CALL_SPANS + RARE_SPANS) * sizeof *spans);
    if (!spans)
        return fail_memory();
    lock(j);
    size_t count = copy_ring(&j->rare_spans, spans);
    count += copy_ring(&j->call_spans, spans + count);
    *out_dropped = j->rare_spans.written + j->call_spans.written - count;
    unlock(j);
    *out = spans;
    *out_count = count;
    return DEPUTY_OK;
}

deputy_status journal_events(journal *j, kept_event **out, size_t *out_count)
{
    lock(j);
    *out_count = j->event_count;
    *out = malloc((j->event_count + 1) * sizeof **out);
    if (*out)
        memcpy(*out, j->events, j->event_count * sizeof **out);
    unlock(j);
    return *out ? DEPUTY_OK : fail_memory();
}

size_t journal_fallbacks(journal *j, fallback_count out[MAX_TOPICS])
{
    size_t count = 0;
    lock(j);
    for (const tally *t = j->tallies; t < j->tallies + j->tally_count; t++)
        if (t->fallbacks > 0)
            out[count++] = (fallback_count){t->topic, t->fallbacks};
    unlock(j);
    return count;
}
