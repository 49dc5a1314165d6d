#include "report/journal_json.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/json_list.h"

#include <stdlib.h>

static const char *counter_name(counter which)
{
    static const char *const names[COUNTER_COUNT] = {
        [COUNTER_RUNS] = "runs",
        [COUNTER_PLANNED_RUNS] = "planned_runs",
        [COUNTER_FALLBACKS] = "fallbacks",
        [COUNTER_COMPILES] = "compiles",
        [COUNTER_LOADS] = "loads",
        [COUNTER_MEASUREMENTS] = "measurements",
        [COUNTER_BLAME_TRIALS] = "blame_trials",
        [COUNTER_CHECKS] = "checks",
        [COUNTER_SPOT_CHECKS] = "spot_checks",
        [COUNTER_WORKER_RESTARTS] = "worker_restarts",
        [COUNTER_COPIED_BYTES] = "copied_bytes",
        [COUNTER_REMOTE_RUNS] = "remote_runs",
    };
    return names[which];
}

static const char *level_name(deputy_log_level level)
{
    return level == DEPUTY_LOG_ERROR ? "error" : level == DEPUTY_LOG_WARNING ? "warning" : "info";
}

json_t *journal_event_json(const kept_event *e)
{
    // clang-format off
    return json_pack("{so ss so so sI sf sf}",
        "kind", text_json(e->topic.kind),
        "level", level_name(e->level),
        "target", e->topic.target[0] ? text_json(e->topic.target) : json_null(),
        "text", text_json(e->text),
        "count", (json_int_t)e->count,
        "time_ms", (double)e->first / MILLISECOND,
        "last_ms", (double)e->last / MILLISECOND);
    // clang-format on
}

json_t *journal_events_json(journal *j)
{
    kept_event *events = NULL;
    size_t count = 0;
    json_t *array = journal_events(j, &events, &count) == DEPUTY_OK ? json_array() : NULL;
    for (size_t i = 0; array && i < count; i++)
        array = json_list_append(array, journal_event_json(&events[i]));
    free(events);
    return array;
}

json_t *journal_counters_json(journal *j)
{
    json_t *object = json_object();
    for (counter c = 0; c < COUNTER_COUNT; c++) {
        if (json_object_set_new(object, counter_name(c), json_integer(journal_counter(j, c))) !=
            0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}
