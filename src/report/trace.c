/* The journal in Chrome's trace event format.
 *
 * Viewers draw the spans of one "thread" as a stack, and drop any that merely overlap. So a track
 * becomes as many threads, called lanes here, as its concurrent spans need. */
#include "report/report.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/fields.h"
#include "report/journal_json.h"
#include "report/writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_DEPTH 8

typedef struct lane {
    int id;
    size_t depth;
    const kept_span *open[MAX_DEPTH];
} lane;

typedef struct tracer {
    writer w;
    int process, last_id;
    lane *lanes; /* Of the current track. */
    size_t lane_count;
} tracer;

/* Takes `record`. */
static void emit(tracer *t, int lane_id, json_t *record)
{
    if (json_object_set_new(record, "pid", json_integer(t->process)) != 0 ||
        json_object_set_new(record, "tid", json_integer(lane_id)) != 0)
        t->w.failed = true;
    write_format(&t->w, ",\n");
    write_json(&t->w, record);
    json_decref(record);
}

/* Times are spelled from integers: rounding could make neighbours overlap. */
static void emit_timed(tracer *t, int lane_id, json_t *record, int64_t start, int64_t duration)
{
    emit(t, lane_id, record);
    if (t->w.failed)
        return;
    t->w.length--; /* Reopens the object. */
    write_format(&t->w, ", \"ts\": %" PRId64 ".%03" PRId64, start / 1000, start % 1000);
    if (duration >= 0)
        write_format(&t->w, ", \"dur\": %" PRId64 ".%03" PRId64, duration / 1000, duration % 1000);
    write_format(&t->w, "}");
}

static int name_lane(tracer *t, const char *name)
{
    emit(t, ++t->last_id,
         json_pack("{ss ss s{so}}", "ph", "M", "name", "thread_name", "args", "name",
                   text_json(name)));
    return t->last_id;
}

static bool take_span(lane *l, const kept_span *s)
{
    while (l->depth > 0 && l->open[l->depth - 1]->end <= s->start)
        l->depth--;
    const kept_span *outer = l->depth > 0 ? l->open[l->depth - 1] : NULL;
    if (l->depth == MAX_DEPTH || (outer && (outer->thread != s->thread || outer->end < s->end)))
        return false;
    l->open[l->depth++] = s;
    return true;
}

/* `s` must outlive the track's lanes. */
static void emit_span(tracer *t, const char *track, const kept_span *s)
{
    size_t i = 0;
    while (i < t->lane_count && !take_span(&t->lanes[i], s))
        i++;
    if (i == t->lane_count) {
        char name[96];
        text_format(name, sizeof name, i > 0 ? "%s (%zu)" : "%s", track, i + 1);
        t->lanes[t->lane_count++] = (lane){.id = name_lane(t, name), .depth = 1, .open = {s}};
    }
    json_t *args = s->device_ns > 0
                       ? json_pack("{sf ss}", "device_ms", (double)s->device_ns / MILLISECOND,
                                   "source", s->simulated ? "simulated" : "measured")
                       : json_object();
    emit_timed(t, t->lanes[i].id,
               json_pack("{ss so so so}", "ph", "X", "name", text_json(s->name), "cat",
                         text_json(s->category), "args", args),
               s->start, s->end - s->start);
}

/* A device gives only how long it worked, so that span is drawn to start with the host's. */
static void emit_device_spans(tracer *t, kept_span *spans, size_t count)
{
    char track[96] = "";
    t->lane_count = 0;
    for (size_t i = 0; i < count; i++) {
        kept_span *s = &spans[i];
        if (s->device_ns <= 0 || s->device_ns > NEVER - s->start)
            continue;
        if (!track[0])
            text_format(track, sizeof track, "%s: %s", s->track,
                        s->simulated ? "simulated device" : "device clock");
        s->end = s->start + s->device_ns;
        s->thread = i; /* They never nest. */
        emit_span(t, track, s);
    }
}

static int by_track_then_time(const void *left, const void *right)
{
    const kept_span *a = left, *b = right;
    int tracks = strcmp(a->track, b->track);
    if (tracks != 0)
        return tracks;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

static void emit_tracks(tracer *t, kept_span *spans, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        spans[i].start = spans[i].start > 0 ? spans[i].start : 0;
        spans[i].end = spans[i].end > 0 ? spans[i].end : 0;
    }
    qsort(spans, count, sizeof *spans, by_track_then_time);
    for (size_t first = 0, i = 0; first < count; first = i) {
        t->lane_count = 0;
        for (; i < count && strcmp(spans[i].track, spans[first].track) == 0; i++)
            emit_span(t, spans[i].track, &spans[i]);
        emit_device_spans(t, spans + first, i - first);
    }
}

static void emit_events(tracer *t, journal *j)
{
    kept_event *events = NULL;
    size_t count = 0;
    t->w.failed |= journal_events(j, &events, &count) != DEPUTY_OK;
    int id = name_lane(t, "events");
    for (const kept_event *e = events; events && e < events + count; e++) {
        /* The journal keeps the times of the first and the last of an event's repeats. */
        for (int n = 0; n < 2 && n < e->count; n++)
            emit_timed(t, id,
                       json_pack("{ss ss ss ss so}", "ph", "i", "s", "t", "name", e->topic.kind,
                                 "cat", "event", "args", journal_event_json(e)),
                       n ? e->last : e->first, -1);
    }
    free(events);
}

deputy_status report_trace(journal *j, char **out)
{
    *out = NULL;
    kept_span *spans;
    size_t count;
    uint64_t dropped;
    TRY(journal_spans(j, &spans, &count, &dropped));
    tracer t = {.w = writer_start(), .process = (int)getpid()};
    write_format(&t.w,
                 "{\"displayTimeUnit\": \"ms\",\n\"otherData\": {\"schema\": %d, \"version\": "
                 "\"%s\", \"dropped_spans\": %" PRIu64 "},\n\"traceEvents\": [\n{\"ph\": \"M\", "
                 "\"name\": \"process_name\", \"args\": {\"name\": \"Deputy\"}, \"pid\": %d}",
                 REPORT_SCHEMA, DEPUTY_VERSION, dropped, t.process);
    emit_events(&t, j);
    if (count > 0) {
        t.lanes = calloc(count, sizeof *t.lanes);
        t.w.failed |= !t.lanes;
        if (t.lanes)
            emit_tracks(&t, spans, count);
    }
    write_format(&t.w, "\n]}\n");
    free(t.lanes);
    free(spans);
    return writer_finish(&t.w, out);
}
