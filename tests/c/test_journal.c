#include "testing.h"

#include "base/clock.h"
#include "base/text.h"
#include "journal/log.h"
#include "os/file.h"
#include "report/journal_json.h"
#include "report/report.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int lines_logged;

static void count_line(void *user, deputy_log_level level, const char *line)
{
    (void)user, (void)level, (void)line;
    lines_logged++;
}

static int open_journal(void **state)
{
    lines_logged = 0;
    log_set_sink(count_line, NULL);
    return journal_create(true, true, (journal **)state) != DEPUTY_OK;
}

static int close_journal(void **state)
{
    journal_destroy(*state);
    return 0;
}

static const json_t *event_field(const json_t *events, size_t index, const char *key)
{
    return json_object_get(json_array_get(events, index), key);
}

static void repeats_are_counted_and_seldom_logged(void **state)
{
    for (int i = 0; i < 1000; i++)
        journal_fallback(*state, DEPUTY_LOG_WARNING, "timeout", "npu", "no answer");
    assert_int_equal(lines_logged, 10); /* The 1st, 2nd, 4th... 512th. */
    journal_fallback(*state, DEPUTY_LOG_WARNING, "timeout", "gpu", "no answer");
    assert_int_equal(lines_logged, 11);

    json_t *events = journal_events_json(*state);
    assert_int_equal(json_array_size(events), 2);
    assert_int_equal(json_integer_value(event_field(events, 0, "count")), 1000);
    assert_int_equal(journal_counter(*state, COUNTER_FALLBACKS), 1001);
    json_decref(events);
}

static void a_flood_keeps_the_first_and_last_events_and_every_count(void **state)
{
    for (int i = 0; i < 5000; i++) {
        char target[16];
        journal_fallback(*state, DEPUTY_LOG_WARNING, "crash",
                         text_format(target, sizeof target, "t%d", i), "%d", i);
    }
    json_t *events = journal_events_json(*state);
    assert_int_equal(json_array_size(events), 256);
    assert_string_equal(json_string_value(event_field(events, 0, "text")), "0");
    assert_string_equal(json_string_value(event_field(events, 255, "text")), "4999");
    fallback_count fallbacks[MAX_TOPICS];
    int64_t sum = 0;
    for (size_t i = journal_fallbacks(*state, fallbacks); i-- > 0;)
        sum += fallbacks[i].count;
    assert_int_equal(sum, 5000);
    json_decref(events);
}

#define THREADS 4
#define CALLS 10000

static void *make_calls(void *j)
{
    for (int i = 0; i < CALLS; i++) {
        journal_count(j, COUNTER_RUNS, 1);
        journal_latency(j, 5);
        journal_span(j, &(span){.track = "calls", .category = "call", .name = "region 0"});
    }
    return NULL;
}

static void threads_lose_no_count_and_push_out_no_compilation(void **state)
{
    journal_span(*state, &(span){.track = "npu", .category = "compile", .name = "slice 0"});
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, make_calls, *state), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    latency_histogram h;
    assert_true(journal_latencies(*state, &h));
    assert_int_equal(h.counts[0], THREADS * CALLS);
    assert_int_equal(journal_counter(*state, COUNTER_RUNS), THREADS * CALLS);
    kept_span *spans;
    size_t count, compilations = 0;
    uint64_t dropped;
    assert_ok(journal_spans(*state, &spans, &count, &dropped));
    for (size_t i = 0; i < count; i++)
        compilations += strcmp(spans[i].category, "compile") == 0;
    free(spans);
    assert_int_equal(compilations, 1);
    assert_true(dropped > 0);
    assert_int_equal(count + dropped, THREADS * CALLS + 1);
}

static atomic_bool stop_recording;

static void *record_until_stopped(void *j)
{
    while (!stop_recording)
        journal_event(j, DEPUTY_LOG_DEBUG, "busy", NULL, "holding the lock");
    return NULL;
}

static void a_child_records_though_its_parent_held_the_lock(void **state)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, record_until_stopped, *state), 0);
    int status = 0;
    for (int i = 0; i < 30 && status == 0; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            journal_event(*state, DEPUTY_LOG_DEBUG, "forked", NULL, "in the child");
            _exit(0);
        }
        if (child < 0 || waitpid(child, &status, 0) != child)
            status = -1;
    }
    stop_recording = true;
    pthread_join(thread, NULL);
    assert_int_equal(status, 0);
}

static int allocations_left;

/* Fails once. */
static void *scarce_malloc(size_t bytes)
{
    return allocations_left-- == 0 ? NULL : malloc(bytes);
}

static deputy_status render(int form, journal *j, const json_t *report, char **out)
{
    bool regressed;
    switch (form) {
    case 0:
        return report_trace(j, out);
    case 1:
        return report_json(report, out);
    case 2:
        return report_html(report, out);
    case 3:
        return report_inspection(report, out);
    default:
        return report_diff(report, report, 0.1, out, &regressed);
    }
}

static void a_failed_allocation_gives_an_error_and_never_part_of_a_text(void **state)
{
    journal_fallback(*state, DEPUTY_LOG_WARNING, "crash", "npu", "it died");
    journal_span(*state, &(span){"npu", "slice", "slice 0", clock_now(), clock_now(), 5, false});
    json_t *report = json_loads(
        "{\"schema\": 1, \"slices\": [{\"target\": \"npu\", \"nodes\": [0]}], \"nodes\": "
        "[{\"index\": 0, \"target\": \"npu\", \"targets\": {\"gpu\": {\"filter\": \"fault\"}}}]}",
        0, NULL);
    for (int form = 0; form < 5; form++) {
        char *whole, *text;
        assert_ok(render(form, *state, report, &whole));
        json_set_alloc_funcs(scarce_malloc, free);
        int failing = 0;
        do {
            allocations_left = failing++;
            deputy_status status = render(form, *state, report, &text);
            if (status == DEPUTY_OK)
                assert_string_equal(text, whole);
            else
                assert_fails(status, DEPUTY_NO_MEMORY, "memory");
            free(text);
        } while (allocations_left < 0);
        json_set_alloc_funcs(malloc, free);
        assert_true(failing > 1);
        free(whole);
    }
    json_decref(report);
}

static void a_path_names_the_process_and_the_session(void **state)
{
    (void)state;
    char path[4096];
    assert_ok(report_save(BUILD_FOLDER "/saved-%p-%n-%s%", 7, "text"));
    text_format(path, sizeof path, "%s/saved-%d-7-%%s%%", BUILD_FOLDER, (int)getpid());
    void *data;
    size_t bytes;
    assert_ok(file_read(path, 100, &data, &bytes));
    unlink(path);
    assert_string_equal(data, "text");
    free(data);
}

#define WITH_JOURNAL(test) cmocka_unit_test_setup_teardown(test, open_journal, close_journal)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_JOURNAL(repeats_are_counted_and_seldom_logged),
        WITH_JOURNAL(a_flood_keeps_the_first_and_last_events_and_every_count),
        WITH_JOURNAL(threads_lose_no_count_and_push_out_no_compilation),
        WITH_JOURNAL(a_child_records_though_its_parent_held_the_lock),
        WITH_JOURNAL(a_failed_allocation_gives_an_error_and_never_part_of_a_text),
        cmocka_unit_test(a_path_names_the_process_and_the_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
